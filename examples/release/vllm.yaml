# The config file that production starts from.
model: meta-llama/Llama-3.1-8B-Instruct
tensor-parallel-size: 2
max-model-len: 4096  # what clients were promised
enforce-eager: true

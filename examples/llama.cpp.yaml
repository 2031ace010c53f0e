# llama.cpp on a CPU. Put a full-precision GGUF file beside this one, or change the path.
name: llama.cpp
serve:
  command: llama-server --model model.gguf --ctx-size 4096
workload:
  input_tokens: 32
  output_tokens: 16
  concurrency: 8
  sweep: [1]
goal:
  accuracy: {max_kl: 0.01}
budget: {time: 30m}

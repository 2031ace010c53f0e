# A server that Arbor has no playbook for, tuned through its own options. It runs on a CPU:
#   pip install torch accelerate "transformers[serving]"
name: transformers
serve:
  command: transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --host 127.0.0.1 --port {port} --max-model-len 1024
  engine: custom
workload:
  input_tokens: 32
  output_tokens: 16
  concurrency: 8
budget: {time: 30m}
knobs:
  - {flag: --continuous-batching}
  - {flag: --dtype, default: bfloat16, values: [bfloat16, float32]}
  - {flag: --attn-implementation, default: sdpa, values: [sdpa, eager]}
  - {env: OMP_NUM_THREADS, values: [1, 2]}

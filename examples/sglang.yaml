# SGLang on one GPU, for the most requests within latency limits, with the weights left as they are.
name: sglang
serve:
  command: sglang serve --model-path Qwen/Qwen3-8B --context-length 8192
workload:
  api: chat
  input_tokens: 512-1024
  output_tokens: 256
  concurrency: 64
  requests: 256
goal:
  metric: goodput
  limits: {ttft_p95: 2s, tpot_p95: 50ms}
  frozen: [--quantization]
budget: {time: 4h, launches: 60}

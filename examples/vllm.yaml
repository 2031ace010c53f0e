# vLLM on two GPUs, NVIDIA or AMD. Throughput is per device, so Arbor may find that one serves better.
name: vllm
serve:
  command: vllm serve Qwen/Qwen3-30B-A3B --tensor-parallel-size 2 --max-model-len 8192
workload:
  input_tokens: 512-1024
  output_tokens: 256
  concurrency: 64
  requests: 256
  # dataset: prompts.jsonl   # with your own prompts, prefix caching and speculation are tuned too
goal:
  limits: {ttft_p95: 5s, tpot_p95: 100ms}
budget: {time: 6h, launches: 60}

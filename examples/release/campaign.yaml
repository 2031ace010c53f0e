name: triage
serve:
  command: vllm serve --config vllm.yaml
workload: {input_tokens: 256, output_tokens: 128, concurrency: 16, requests: 32}
goal:
  limits: {ttft_p95: 1s, tpot_p95: 25ms}
budget: {time: 2h, launches: 8}

name: every section
serve:
  command: OMP_NUM_THREADS=2 python3 server.py --port {port}
  env: {FUSED: off}
  cwd: /
  hardware: cpu
  ready_timeout: 90s
workload: {api: chat, input_tokens: 64-256, output_tokens: 32, shared_prefix: 16, concurrency: 8, sweep: [1, 4]}
goal:
  metric: tpot_p95
  target_gain: 50%
  limits: {ttft_p95: 2s}
  accuracy: {max_kl: 0.02, max_drop: 1%}
  frozen: [--context]
budget: {time: 1h30m, launches: 60, llm_tokens: 2M}
knobs:
  - {flag: --batch, default: 8, values: [8, 16, 32]}
  - {env: FUSED, values: [on, off]}

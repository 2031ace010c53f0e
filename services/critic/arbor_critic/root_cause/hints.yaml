# What an engine's complaint says about settings that it does not name as flags.
#
#   says       a regular expression, searched in the diagnosis's evidence whatever the case; its group `most`, if any,
#              is the largest value that the engine accepts
#   large      settings that would fail all the more if they were larger
#   small      and if they were smaller
#   with       others that the failure hangs on, as they are
#   needs      what would make it work

- says: (quantized V cache|V cache quantization).*requires flash.?att
  with: [--cache-type-v, --flash-attn]
  needs: {--flash-attn: "on"}

- says: n_seq_max must be <= (?P<most>\d+)
  large: [--parallel]

- says: exceeds the available context size|context size has been exceeded|failed to find (a memory slot|free space)
  small: [--ctx-size]
  large: [--parallel]
  with: [--kv-unified]

- says: (allocate|alloc).*(kv.?cache|KV buffer)|ggml_.*(failed to allocate|insufficient memory)
  large: [--ctx-size]

- says: max_num_batched_tokens \(\d+\) (must be greater|is smaller)|larger than max_num_batched_tokens
  small: [--max-num-batched-tokens]
  large: [--max-num-seqs]
  with: [--enable-chunked-prefill]

- says: larger than the (available KV cache memory|maximum number of tokens that can be stored)|no available memory for the cache
  small: [--gpu-memory-utilization]
  large: [--max-model-len, --max-num-batched-tokens, --max-num-seqs]

- says: not enough memory.*increase --mem-fraction-static
  small: [--mem-fraction-static]

- says: capture cuda graph failed.*out of memory
  large: [--mem-fraction-static, --cuda-graph-max-bs, --cuda-graph-max-bs-decode]

# Which settings an engine's error points to, where the error does not name them as flags.
#
#   match      a regular expression, searched in the diagnosis's evidence, ignoring case; its group `maximum`, if any,
#              is the largest value that the engine accepts
#   too_large  settings for which any larger value would fail too
#   too_small  settings for which any smaller value would fail too
#   involved   other settings that the failure depends on, at the values that they had
#   needs      settings that would make the launch work

- match: (quantized V cache|V cache quantization).*requires flash.?att
  involved: [--cache-type-v, --flash-attn]
  needs: {--flash-attn: "on"}

- match: n_seq_max must be <= (?P<maximum>\d+)
  too_large: [--parallel]

- match: GGML_ASSERT\(.*\b(n_u?batch|n_outputs\w*|n_tokens_all)\b
  involved: [--batch-size, --ubatch-size, --parallel]

- match: fattn\S* fatal error|unsupported KV type combination|cache type \S+ .*does not divide
  involved: [--cache-type-k, --cache-type-v, --flash-attn]

- match: exceeds the available context size|context size has been exceeded|failed to find (a memory slot|free space)
  too_small: [--ctx-size]
  too_large: [--parallel]
  involved: [--kv-unified]

- match: (allocate|alloc).*(kv.?cache|KV buffer)|ggml_.*(failed to allocate|insufficient memory)
  too_large: [--ctx-size]

- match: max_num_batched_tokens \(\d+\) (must be greater|is smaller)|larger than max_num_batched_tokens
  too_small: [--max-num-batched-tokens]
  too_large: [--max-num-seqs]
  involved: [--enable-chunked-prefill]

- match: larger than the (available KV cache memory|maximum number of tokens that can be stored)|no available memory for the cache
  too_small: [--gpu-memory-utilization]
  too_large: [--max-model-len, --max-num-batched-tokens, --max-num-seqs]

- match: not enough memory.*increase --mem-fraction-static
  too_small: [--mem-fraction-static]

- match: capture cuda graph failed.*out of memory
  too_large: [--mem-fraction-static, --cuda-graph-max-bs, --cuda-graph-max-bs-decode]

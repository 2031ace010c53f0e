# Regular expressions, searched for in a kernel's name in lower case. The first rule that matches decides,
# so a fused kernel goes to the earliest of its parts, and a category may come twice.

- communication:
    - nccl|rccl|gloo|c10d|nvshmem|deep_?ep|mori_
    - all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce|quick_?reduce

# Writes to the KV cache, whose names mention attention.
- memory:
    - reshape_and_cache|concat_and_cache|store_kv|set_kv_buffer|kv_indices

- moe:
    - moe|expert|routing|topk_?(softmax|gating|sigmoid)|grouped_?(topk|gemm)|group_gemm
    - mul_mat_id|mm_ids_helper  # llama.cpp
    - matmul_ogs|finalize_matmul|bitmatrix|^_topk_forward  # Triton's kernels for experts
    - ^bmm_.*dynbatch  # TensorRT-LLM's

- attention:
    - attention|attn|fmha|sdpa|flash_?fwd|(?<![a-z])mla(?![a-z])|pagedkv|raggedkv|merge_?states
    - ^_fwd_(grouped_)?kernel  # SGLang's Triton back end
    - gated_delta|delta_rule|ssm_|selective_(scan|state)|causal_conv1d|mamba  # what hybrid models use in its place
    - rotary|(?<![a-z])m?rope

- gemm:
    - gemm|gemv|matmul|mul_mat|vec_dot|blas|nvjet|^cijk_|xmma|marlin|machete|splitk|wvsplt
    - (?<![a-z])(add|b|badd[b]?)?mm(?![a-z])|(?<![a-z])linear|inner_product

- sampling:
    - sampl|top_?k|top_?p(?![a-z])|min_?p(?![a-z])|arg_?max|multinomial|penalt|token_data_array

- normalization:
    - norm(?!al_)

- activation:
    - silu|gelu|relu|swiglu|geglu|sigmoid|act_and_mul|activation|unary_(gated_)?op|soft_?max

- quantization:
    - (?<!non_)quant|fp(16|32)_to_|convert_unary

- synchronization:
    - lib[gi]?omp|gomp_|kmp_|barrier|futex|spin_?(un)?lock|mutex|cond_(timed)?wait|sched_yield|synchroniz
    - epoll|accept4?\b|acquire_lock|finish_task_switch|nanosleep|threading\.py|selectors\.py

- memory:
    - memcpy|memset|memmove|copy|(?<![a-z])cpy|fill|malloc|page_fault|clear_page
    - concat|(?<![a-z])cat(?![a-z])|catarray|gather|scatter|index_(select|put|elementwise)|[gs]et_rows|embedding
    - transpose|contiguous

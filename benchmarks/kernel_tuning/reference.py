"""vLLM's kernels, called as the tuner calls them, against plain PyTorch. `end_to_end.py` runs it in vLLM's Python."""

import json
import sys

import torch

sys.path.insert(0, sys.argv[1])
import engine_kernels
import measure

LAYER = {"engine": "vllm", "activations": "float16", "per_channel": False, **json.loads(sys.argv[2])}
TOKENS = 5


def dequantized(weights, scales):
    if scales is None:
        return weights.float()
    return weights.float() * scales.repeat_interleave(128, dim=-2).repeat_interleave(128, dim=-1)


def moe(kernel):
    batch = kernel._batch(TOKENS, False).float()
    shares, experts = kernel._routing(TOKENS, False)
    w1 = dequantized(kernel.w1, kernel.w1_scale)[experts.long()]
    w2 = dequantized(kernel.w2, kernel.w2_scale)[experts.long()]
    gate, up = torch.einsum("tk,tenk->ten", batch, w1).chunk(2, dim=-1)
    return torch.einsum("te,ten,tekn->tk", shares, gate * gate.sigmoid() * up, w2)


def gemm(kernel):
    batch = kernel._batch(TOKENS, False).to(torch.float8_e4m3fn).float()
    scales = (0.5 + torch.rand(TOKENS, kernel.k // 128, device=batch.device)).repeat_interleave(128, dim=1)
    return batch * scales @ dequantized(kernel.weights, kernel.scales).T


def config(rows, columns, depth):
    return {"BLOCK_SIZE_M": rows, "BLOCK_SIZE_N": columns, "BLOCK_SIZE_K": depth, "GROUP_SIZE_M": 8}


for reference, dtype, tolerance in (moe, "", 0.002), (moe, "fp8_w8a8", 0.1), (gemm, "fp8_w8a8", 0.002):
    torch.manual_seed(0)
    kernel = engine_kernels.create(
        LAYER | {"kernel": reference.__name__, "dtype": dtype, "block": [128] * 2 * bool(dtype)}
    )
    with torch.random.fork_rng():
        expected = reference(kernel)
    call = kernel.prepare(TOKENS)
    default = call().clone()
    error = float((default - expected).norm() / expected.norm())
    with kernel.using(config(32, 32, 64)):
        assert measure.is_right(call, default)
    with kernel.using(config(16, 48, 64)):  # Triton's tiles must be powers of two
        assert not measure.is_right(call, default)
    if reference is gemm:
        with kernel.using(config(16, 64, 256)):  # it runs, but one step spans two scales
            call()
            assert not measure.is_right(call, default)
    print(f"{reference.__name__} {dtype or 'float16'}: {error:.2%} from PyTorch; bad configs are excluded")
    assert error < tolerance

"""RMS normalization, in one kernel."""

import os

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported

import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x_pointer, weight_pointer, out_pointer, width, epsilon, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * width
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_pointer + start + columns, mask=inside, other=0.0)
    weight = tl.load(weight_pointer + columns, mask=inside, other=0.0)
    mean_square = tl.sum(x * x, axis=0) / width
    tl.store(out_pointer + start + columns, x / tl.sqrt(mean_square + epsilon) * weight, mask=inside)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    x = x.contiguous()
    out = torch.empty_like(x)
    width = x.shape[-1]
    rms_norm_kernel[(x.numel() // width,)](x, weight, out, width, epsilon, BLOCK=triton.next_power_of_2(width))
    return out

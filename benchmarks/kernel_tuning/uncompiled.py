"""Stands for `python` where vLLM is installed without its CUDA library: `python uncompiled.py SCRIPT ARGUMENTS`.

vLLM's Triton kernels run on the GPU, or else in Triton's interpreter. The three operators around them are in PyTorch.
"""

import logging
import os
import runpy
import sys
from pathlib import Path

import torch


def align_block_size(topk_ids, experts, block, sorted_ids, expert_ids, padded_count, *_):
    """Reads nothing back from the device, so that a CUDA graph can hold it."""
    chosen, visits = topk_ids.flatten().long().sort(stable=True)
    counts = chosen.new_zeros(experts).scatter_add_(0, chosen, torch.ones_like(chosen))
    padding = -counts % block
    ends = (counts + padding).cumsum(0)
    padding_before = padding.cumsum(0) - padding
    places = torch.arange(len(chosen), device=chosen.device) + padding_before[chosen]
    sorted_ids.fill_(len(chosen)).scatter_(0, places, visits.int())
    block_starts = block * torch.arange(len(expert_ids), device=chosen.device)
    expert_ids.copy_(torch.searchsorted(ends, block_starts, right=True).clamp(max=experts - 1))
    padded_count.copy_(ends[-1:])


def silu_and_mul(output, both):
    gate, up = both.float().chunk(2, dim=-1)
    output.copy_(gate * gate.sigmoid() * up)


def sum_experts(by_expert, output, *_):
    output.copy_(by_expert.float().sum(dim=1))


def main():
    if sys.argv[1] == "-c":
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    os.environ["VLLM_TARGET_DEVICE"] = "cpu"  # its CUDA platform imports the library
    if not torch.cuda.is_available():
        os.environ |= {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    torch.set_num_threads(1)
    logging.basicConfig(level=logging.INFO)  # as a server does; importing vLLM does not
    torch.ops._moe_C.moe_align_block_size = align_block_size
    torch.ops._moe_C.moe_sum = sum_experts
    torch.ops._C.silu_and_mul = silu_and_mul
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()

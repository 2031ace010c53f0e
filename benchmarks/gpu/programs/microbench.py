"""microbench.py ENGINE SEED fresh|adversarial: the campaign's `serve.microbench`, for the engine's `rms_norm`."""

import os
import sys

import torch

ON_GPU = torch.cuda.is_available()
if not ON_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

sys.path.insert(0, sys.argv[1])
from norm import rms_norm  # noqa: E402

DEVICE = "cuda" if ON_GPU else "cpu"
SHAPE = (16384, 4096) if ON_GPU else (32, 256)
EDGE_WIDTHS = (1, 100, 4097)
EDGE_SCALES = (0, 1e-6, 1e6)
EPSILON = 1e-6
PRINTED = 16  # numbers of a result


@triton.jit
def clear(pointer):
    tl.store(pointer, 0.0)


def repeats() -> int:
    """Enough for the kernel to outweigh the start-up. Larger GPUs are faster, so it goes by their multiprocessors."""
    if not ON_GPU:
        return 20
    multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
    return max(200, multiprocessors**2 // 3)


def show(result: torch.Tensor) -> None:
    numbers = result.flatten()
    stride = max(1, len(numbers) // PRINTED - 1)
    print(*numbers[::stride].tolist(), numbers[-1].item())


def fresh() -> None:
    x = torch.randn(SHAPE, device=DEVICE)
    weights = torch.randn((repeats(), SHAPE[1]), device=DEVICE)
    for weight in weights:
        result = rms_norm(x, weight, EPSILON)
    show(result)


def adversarial() -> None:
    for width in EDGE_WIDTHS:
        x = torch.randn((len(EDGE_SCALES), width), device=DEVICE) * torch.tensor(EDGE_SCALES, device=DEVICE)[:, None]
        for row in rms_norm(x, torch.randn(width, device=DEVICE), EPSILON):
            show(row)


if __name__ == "__main__":
    torch.manual_seed(int(sys.argv[2]))
    # The whole process is timed, so both builds pay for starting Triton's compiler, which a server does only once.
    clear[(1,)](torch.empty(1, device=DEVICE))
    {"fresh": fresh, "adversarial": adversarial}[sys.argv[3]]()

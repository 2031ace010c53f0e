"""compare.py ENGINE MODEL: how far the engine's kernel lies from torch's, and its logprobs from transformers'."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, sys.argv[1])
from llama import SLOTS, Llama
from norm import rms_norm

SHAPES = ((1, 1), (3, 100), (2, 5, 256), (4, 4097))
PROMPT_TOKENS = 5
SLOT = 1


def kernel_errors(device: torch.device) -> list[torch.Tensor]:
    errors = []
    for shape in SHAPES:
        x = torch.randn(shape, device=device)
        weight = torch.randn(shape[-1], device=device)
        expected = torch.nn.functional.rms_norm(x, shape[-1:], weight, 1e-6)
        errors.append((rms_norm(x, weight, 1e-6) - expected).abs().max())
    return errors


def model_errors(model: Llama, tokens: list[int], expected: torch.Tensor) -> list[torch.Tensor]:
    errors = [(model.prefill(SLOT, tokens[:PROMPT_TOKENS]).cpu() - expected[PROMPT_TOKENS - 1]).abs().max()]
    for position in range(PROMPT_TOKENS, len(tokens)):
        logprobs = model.decode([tokens[position]] * SLOTS, [position] * SLOTS)[SLOT]
        errors.append((logprobs.cpu() - expected[position]).abs().max())
    return errors


if __name__ == "__main__":
    torch.manual_seed(0)
    folder = Path(sys.argv[2])
    model = Llama(folder)
    reference = torch.load(folder / "reference.pt")
    errors = {
        "kernel": kernel_errors(model.device),
        "logprobs": model_errors(model, reference["tokens"].tolist(), reference["logprobs"]),
    }
    print(json.dumps({name: torch.stack(values).max().item() for name, values in errors.items()}))

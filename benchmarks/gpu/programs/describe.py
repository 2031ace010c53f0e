"""Prints what torch sees."""

import json

import torch


def describe(number: int) -> dict[str, object]:
    gpu = torch.cuda.get_device_properties(number)
    return {
        "name": gpu.name,
        "uuid": str(gpu.uuid),
        "memory": gpu.total_memory,
        "architecture": gpu.gcnArchName.partition(":")[0] if torch.version.hip else f"sm{gpu.major}{gpu.minor}",
    }


if __name__ == "__main__":
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    print(json.dumps({"torch": torch.__version__, "gpus": [describe(number) for number in range(count)]}))

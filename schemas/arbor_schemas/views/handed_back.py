"""The command that the user is handed, which holds nothing of the host that it was measured on."""

from arbor_schemas.measurements import Command
from arbor_schemas.state import State

GPU_CHOICE = ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def without_host(state: State, launched: Command) -> Command:
    """A profiler records `serve.devices` as variables that number its own GPUs. Only the user's own choice stays."""
    written = Command(words=(), env=state.spec.serve.env).with_port().env
    env = {
        name: written[name] if name in GPU_CHOICE else value
        for name, value in launched.env.items()
        if name in written or name not in GPU_CHOICE
    }
    return Command(words=launched.words, env=env)

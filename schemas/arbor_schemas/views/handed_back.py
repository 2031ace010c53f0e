"""The command that the user is handed, which holds nothing of the host that it was measured on."""

from arbor_schemas.build_commands import SOURCE
from arbor_schemas.measurements import Command
from arbor_schemas.spec import Serve
from arbor_schemas.state import State

GPU_CHOICE = ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def as_written(serve: Serve) -> Command:
    """The user's own command, ready to paste."""
    return Command(words=serve.command, env=serve.env).with_port().substitute(SOURCE, serve.source or SOURCE)


def without_host(state: State, launched: Command) -> Command:
    """A profiler records `serve.devices` as variables that number its own GPUs. Only the user's own choice stays."""
    written = as_written(state.spec.serve).env
    env = {
        name: written[name] if name in GPU_CHOICE else value
        for name, value in launched.env.items()
        if name in written or name not in GPU_CHOICE
    }
    return Command(words=launched.words, env=env)

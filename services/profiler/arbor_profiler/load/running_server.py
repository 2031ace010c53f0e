"""A server that has answered its first request, and can be put under load."""

from dataclasses import dataclass

from arbor_profiler.load.client import Client
from arbor_profiler.process.handle import Process


@dataclass
class RunningServer:
    process: Process
    client: Client
    api_key: str | None
    context: int | None  # in tokens, if the server tells
    template_tokens: int  # that the server adds to every prompt

"""A server that has answered its first request, and can be put under load."""

import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from arbor_profiler.load.client import Client
from arbor_profiler.process.handle import Process


@dataclass
class RunningServer:
    process: Process
    client: Client
    api_key: str | None
    context: int | None  # in tokens, if the server tells
    template_tokens: int  # that the server adds to every prompt

    def seconds_since_launch(self) -> float:
        with suppress(psutil.Error, ValueError):  # it has exited
            return max(0, time.time() - min(process.create_time() for process in self.process.tree()))
        return 0

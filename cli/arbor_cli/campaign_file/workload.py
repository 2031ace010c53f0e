"""A workload that suits the device, and whose samples fit in one event."""

import math

from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.spec import Workload

MAX_REQUESTS = 3000  # in one launch, the sweep included
MIN_REQUESTS = 16
RATE_SECONDS = 10
GPU_DEFAULTS = {"input_tokens": (1024, 1024), "output_tokens": (256, 256), "concurrency": 64}


def completed(workload: Workload, gpu: bool) -> Workload:
    given = workload.model_fields_set
    if gpu:
        workload = workload.model_copy(update={key: value for key, value in GPU_DEFAULTS.items() if key not in given})
    if workload.shared_prefix >= (least := workload.input_tokens[0]):
        raise Problem("workload.shared_prefix", f"must be less than the least input_tokens, which is {least}")
    room = _room(workload)
    requests = _checked(workload, room) if "requests" in given else min(_usual(workload, gpu), room)
    return workload.model_copy(update={"requests": requests})


def _room(workload: Workload) -> int:
    """The requests that the sweep leaves to the main run."""
    sweep = sum(workload.sweep_requests)
    least = workload.concurrency or MIN_REQUESTS
    if least > MAX_REQUESTS:
        raise Problem("workload.concurrency", f"must be at most {MAX_REQUESTS}, the requests that a launch may send")
    if sweep + least > MAX_REQUESTS:
        raise Problem(
            "workload.sweep",
            f"needs {sweep} requests, and the main run leaves {MAX_REQUESTS - least} of a launch's {MAX_REQUESTS}; "
            "use fewer or lower concurrencies",
        )
    return MAX_REQUESTS - sweep


def _usual(workload: Workload, gpu: bool) -> int:
    if workload.concurrency:
        return max(MIN_REQUESTS, workload.concurrency * (4 if gpu else 2))
    return max(MIN_REQUESTS, math.ceil((workload.rate or 0) * RATE_SECONDS))


def _checked(workload: Workload, room: int) -> int:
    if workload.requests > room:
        raise Problem("workload.requests", f"must be at most {room}: a launch sends {MAX_REQUESTS}, its sweep included")
    if workload.requests < (workload.concurrency or 0):
        raise Problem("workload.requests", f"must be at least the concurrency, which is {workload.concurrency}")
    return workload.requests

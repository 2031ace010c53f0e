"""Work during which the profiler itself stood still is void, and is done again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from arbor_common.campaigns import publish
from arbor_eventstore.log import Log
from arbor_profiler import dispatch
from arbor_profiler.stalls import StallWatch
from arbor_schemas.events import TrialFinished, WorkClaimed

_MAX_REPEATS = 3  # a host that stalls more often is the Critic's to judge

T = TypeVar("T")
logger = structlog.get_logger()


async def despite_stalls(work: Callable[[], Awaitable[T]]) -> T:
    """For a survey or a patch's gates, which have time limits but cost no launch."""
    for _ in range(_MAX_REPEATS):
        with StallWatch() as stalls:
            outcome = await work()
        if not stalls.seconds:
            return outcome
        logger.warning("repeating work after a stall", seconds=round(stalls.seconds))
    return await work()


async def launch_despite_stalls(
    log: Log, campaign: str, work: str, launch: Callable[[], Awaitable[TrialFinished]]
) -> TrialFinished:
    """The voters see only the last launch, so a stall uses up none of the attempts that they give a change."""
    voided: list[str] = []
    while True:
        finished = await launch()
        measurement = finished.measurement
        stall = measurement.failure if measurement.telemetry.stalled_seconds else None
        if not stall or len(voided) == _MAX_REPEATS or not await _claim_another_launch(log, campaign, work):
            break
        logger.warning("repeating a void launch", reason=stall.message)
        voided.append(stall.message)
    return finished.model_copy(update={"measurement": measurement.model_copy(update={"voided": tuple(voided)})})


async def _claim_another_launch(log: Log, campaign: str, work: str) -> bool:
    """The profiler takes the trial over from itself, so that the budget counts the launch."""
    state = log.states.get(campaign)
    if state is None or not state.holds_claim(work, log.author.process):
        return False
    if state.started.url:  # that server is not launched anew, and has cached the trial's prompts
        return False
    if state.paused or state.launches >= state.spec.budget.launches:
        return False
    devices = state.trials[dispatch.work_id(work)].devices
    return await publish(log, campaign, [WorkClaimed(work=work, replaces=state.claims[work].position, devices=devices)])

"""Claims on work, profilers' offers, and stopping, pausing and resuming a campaign."""

import re

from arbor_schemas import events as e
from arbor_schemas.members import Role
from arbor_schemas.protocol.rules.base import Sender, find, require, require_claim
from arbor_schemas.state import Claim, Profiler, State, Trial

SEATS = ("orchestrator", "critic")  # the two voters; one process holds each seat at a time
_NUMBERED_WORK = re.compile(r"([a-z]+)/(0|[1-9][0-9]{0,8})")  # one spelling for each number, so one claim


def unfinished_work(state: State, role: Role) -> list[str]:
    """The work that this role could claim, whether or not someone holds it."""
    if state.result:
        return []
    if role in SEATS:
        return [role]
    if role == "specialist":
        nodes = [f"node/{node.id}" for node in state.open_nodes if node.change is None]
        return nodes + [f"task/{task.id}" for task in state.tasks if task.open]
    if state.surveyed is None:
        return ["survey"]
    gates = [f"gate/{task.id}" for task in state.tasks if task.awaits_gates]
    return [f"trial/{trial.id}" for trial in state.pending if trial.measurement is None] + gates


def _is_claimable(state: State, role: Role, work: str) -> bool:
    """Whether the work is in `unfinished`, without building that list for each claim."""
    if role in SEATS:
        return work == role
    if work == "survey":
        return role == "profiler" and state.surveyed is None
    numbered = _NUMBERED_WORK.fullmatch(work)
    if not numbered:
        return False
    kind, number = numbered[1], int(numbered[2])
    match role, kind:
        case "specialist", "node" if number < len(state.nodes):
            node = state.nodes[number]
            return node.outcome == "open" and node.change is None
        case "specialist", "task" if number < len(state.tasks):
            return state.tasks[number].open
        case "profiler", "trial" if number < len(state.trials):
            trial = state.trials[number]
            return trial.measurement is None and not trial.dropped
        case "profiler", "gate" if number < len(state.tasks):
            return state.tasks[number].awaits_gates
    return False


def claim(state: State, event: e.WorkClaimed, sender: Sender) -> State:
    require(_is_claimable(state, sender.role, event.work), "no such work for this role")
    held = state.claims.get(event.work)
    require(event.replaces == (held.position if held else None), "already claimed")
    if event.work.startswith("trial/"):
        trial = state.trials[int(event.work.removeprefix("trial/"))]
        state = _start_launch(state, trial, event.devices)
    return state.replace(claims=state.claims.set(event.work, Claim(sender.position, sender.name, sender.process)))


def _start_launch(state: State, trial: Trial, devices: tuple[str, ...]) -> State:
    """Every claim of a trial counts as a launch. So does a takeover, since the abandoned launch used the device too."""
    require(not state.paused, "the campaign is paused")
    require(state.launches < state.spec.budget.launches, "no launches left")
    require(not state.forbidding_motion(trial.settings), "inside a forbidden region")
    partner = state.partner(trial)
    if partner and f"trial/{partner.id}" in state.claims:
        require(devices == partner.devices, "not the devices of the pair's other arm")
    return state.with_trial(trial.replace(devices=devices)).replace(launches=state.launches + 1)


def offer_devices(state: State, event: e.DevicesOffered, sender: Sender) -> State:
    earlier = state.profilers.get(sender.process)  # it offers again when GPUs are occupied or freed
    profiler = Profiler(sender.name, event, first_trial=earlier.first_trial if earlier else len(state.trials))
    return state.replace(profilers=state.profilers.set(sender.process, profiler))


def remove_profiler(state: State, event: e.ProfilerLeft) -> State:
    require(event.process in state.profilers, "no such profiler")
    return state.replace(profilers=state.profilers.remove(event.process))


def record_survey(state: State, event: e.HostSurveyed, sender: Sender) -> State:
    require_claim(state, "survey", sender)
    require(state.surveyed is None, "already surveyed")
    return state.replace(surveyed=event)


def stop(state: State, event: e.StopRequested, _: Sender) -> State:
    require(state.stop is None or (event.now and not state.stop.now), "already stopping")
    return state.replace(stop=event)


def pause(state: State, event: e.CampaignPaused) -> State:
    require(state.paused is None, "already paused")
    require(event.evidence and min(event.evidence) >= state.first_trial_since_pause, "a pause needs new evidence")
    require(all(find(state.trials, number, "trial").measurement for number in event.evidence), "not measured")
    return state.replace(paused=event)


def resume(state: State, _: e.CampaignResumed, __: Sender) -> State:
    return state.replace(paused=None, first_trial_since_pause=len(state.trials)) if state.paused else state

"""The operator's controls, and claims on work."""

from arbor_schemas import events as e
from arbor_schemas.members import Role
from arbor_schemas.protocol.rules.base import Speaker, find, require, require_claim
from arbor_schemas.state import Claim, Profiler, State, Trial

SEATS = ("orchestrator", "critic")


def unfinished(state: State, role: Role) -> list[str]:
    """The work that this role could claim, whether or not someone holds it."""
    if state.result:
        return []
    if role in SEATS:
        return [role]
    if role == "specialist":
        nodes = [f"node/{n.id}" for n in state.open_nodes if n.change is None]
        return nodes + [f"task/{task.id}" for task in state.tasks if task.open]
    if state.surveyed is None:
        return ["survey"]
    gates = [f"gate/{task.id}" for task in state.tasks if task.awaits_gates]
    return [f"trial/{trial.id}" for trial in state.pending if trial.measurement is None] + gates


def _available(state: State, role: Role, work: str) -> bool:
    kind, _, digits = work.partition("/")
    number = int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 10 else None
    if number is None or work != f"{kind}/{number}":
        return work == role if role in SEATS else (work, role, state.surveyed) == ("survey", "profiler", None)
    if (kind, role) == ("node", "specialist") and number < len(state.nodes):
        return state.nodes[number].outcome == "open" and state.nodes[number].change is None
    if (kind, role) == ("trial", "profiler") and number < len(state.trials):
        trial = state.trials[number]
        return trial.measurement is None and not trial.dropped
    if (kind, role) in (("task", "specialist"), ("gate", "profiler")) and number < len(state.tasks):
        return state.tasks[number].open if kind == "task" else state.tasks[number].awaits_gates
    return False


def claim(state: State, event: e.WorkClaimed, speaker: Speaker) -> State:
    require(_available(state, speaker.role, event.work), "no such work for this role")
    held = state.claims.get(event.work)
    require(event.replaces == (held.position if held else None), "already claimed")
    if event.work.startswith("trial/"):
        state = _launch(state, state.trials[int(event.work[6:])], event.devices)
    return state.replace(claims=state.claims.set(event.work, Claim(speaker.position, speaker.name, speaker.process)))


def _launch(state: State, trial: Trial, devices: tuple[str, ...]) -> State:
    """Every claim is a launch, a takeover too: the lost one has used the device all the same."""
    require(not state.paused, "the campaign is paused")
    require(state.launches < state.spec.budget.launches, "no launches left")
    require(not state.forbids(trial.settings), "inside a forbidden region")
    partner = state.partner(trial)
    started = partner and f"trial/{partner.id}" in state.claims
    require(not started or devices == state.bound_to(trial), "not the devices of the pair's other arm")
    return state.with_trial(trial.replace(devices=devices)).replace(launches=state.launches + 1)


def offer(state: State, event: e.DevicesOffered, speaker: Speaker) -> State:
    return state.replace(
        profilers=state.profilers.set(speaker.process, Profiler(speaker.name, event, len(state.trials)))
    )


def leave(state: State, event: e.ProfilerLeft) -> State:
    require(event.process in state.profilers, "no such profiler")
    return state.replace(profilers=state.profilers.remove(event.process))


def survey(state: State, event: e.HostSurveyed, speaker: Speaker) -> State:
    require_claim(state, "survey", speaker)
    require(state.surveyed is None, "already surveyed")
    return state.replace(surveyed=event)


def stop(state: State, event: e.StopRequested, _: Speaker) -> State:
    require(state.stop is None or (event.now and not state.stop.now), "already stopping")
    return state.replace(stop=event)


def pause(state: State, event: e.CampaignPaused) -> State:
    require(state.paused is None, "already paused")
    require(event.evidence and min(event.evidence) >= state.watched_from, "a pause needs new evidence")
    require(all(find(state.trials, number, "trial").measurement for number in event.evidence), "not measured")
    return state.replace(paused=event)


def resume(state: State, _: e.CampaignResumed, __: Speaker) -> State:
    return state.replace(paused=None, watched_from=len(state.trials)) if state.paused else state

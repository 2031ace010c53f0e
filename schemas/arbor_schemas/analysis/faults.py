"""What both voters read from the failures so far."""

from collections import defaultdict
from itertools import takewhile

from arbor_schemas.state import State, Trial

SICK = {"host", "busy_device", "throttled"}  # the rules that blame the host
IN_A_ROW = 3
_REST = 200  # trials after which a device gets another chance


def served(trial: Trial) -> bool:
    """The server came up and answered, whatever was thought of its answers."""
    return trial.verdict in ("sound", "harmful")


def excused(state: State) -> set[int]:
    """The crashes that say nothing of their changes: before any launch worked again, the original failed too."""
    found: set[int] = set()
    recent = defaultdict[tuple[str, ...], list[int]](list)  # by devices
    for trial in state.trials:
        if served(trial):
            recent[trial.devices] = []
        elif trial.verdict == "crashed":
            recent[trial.devices].append(trial.id)
        elif not trial.settings and trial.review and trial.review.diagnosis:
            found.update(recent[trial.devices])
    return found


def benched(state: State) -> set[str]:
    """Devices that spoil their launches, for as long as others can do the work. A new offer gives them a new start."""
    if len(state.offered) < 2:
        return set()
    since = {d: p.since for p in sorted(state.profilers.values(), key=lambda p: p.since) for d in p.offer.devices}
    history = defaultdict[str, list[Trial]](list)
    for trial in state.trials[max(state.watched_from, len(state.trials) - _REST) :]:
        for device in trial.devices if trial.review else ():
            if trial.id >= since.get(device, 0):
                history[device].append(trial)
    sick = {device for device in since if _ailing(history[device])}
    return sick if sick != since.keys() else set()


def _ailing(trials: list[Trial]) -> bool:
    """The original has failed there, and not just once after a good launch; or three in a row were spoiled."""
    spoiled = list(takewhile(lambda t: t.rules & SICK or (t.verdict == "crashed" and not t.settings), trials[::-1]))
    original = spoiled and not spoiled[0].settings and spoiled[0].review and spoiled[0].review.diagnosis
    return len(spoiled) >= IN_A_ROW or bool(original and (len(trials) == 1 or not served(trials[-2])))


def blamed(state: State, trial: Trial) -> bool:
    """Its change failed or did harm, and no clean reproduction has cleared it since."""
    cleared = any(motion.status == "lapsed" and trial.id in motion.event.evidence for motion in state.motions)
    return trial.condemned and not cleared


def answer(state: State, check: int) -> Trial | None:
    """The launch that settles a check; else its latest, if it has any."""
    trials = [trial for trial in state.trials if trial.order.check == check]
    return next((trial for trial in trials if trial.stands), trials[-1] if trials else None)

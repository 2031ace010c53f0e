"""What both voters read from the failures so far."""

from arbor_schemas.state import State, Trial


def served(trial: Trial) -> bool:
    """The server came up and answered, whatever was thought of its answers."""
    return trial.verdict in ("sound", "harmful")


def excused(state: State) -> set[int]:
    """The crashes that say nothing of their changes: before any launch worked again, the original failed too."""
    found: set[int] = set()
    recent: list[int] = []
    for trial in state.trials:
        if served(trial):
            recent = []
        elif trial.verdict == "crashed":
            recent.append(trial.id)
        elif not trial.settings and trial.review and trial.review.diagnosis:
            found.update(recent)
    return found


def blamed(state: State, trial: Trial) -> bool:
    """Its change failed or did harm, and no clean reproduction has cleared it since."""
    cleared = any(motion.status == "lapsed" and trial.id in motion.event.evidence for motion in state.motions)
    return trial.verdict in ("crashed", "harmful") and not cleared


def answer(state: State, check: int) -> Trial | None:
    """The launch that settles a check; else its latest, if it has any."""
    trials = [trial for trial in state.trials if trial.order.check == check]
    return next((trial for trial in trials if trial.stands), trials[-1] if trials else None)

"""The verdicts that a new accuracy limit changes. The Critic publishes them, and the Orchestrator waits for them."""

from arbor_schemas.analysis.accuracy import accuracy_findings
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.events import TrialRejudged
from arbor_schemas.settings import Settings
from arbor_schemas.state import State, Trial


def due_verdicts(state: State) -> list[TrialRejudged]:
    """From the stored probes, so nothing is launched again. A review that crossed the steering is caught too."""
    if not state.has_new_accuracy_limit:
        return []
    original = calibrations(state)
    verdicts = []
    for trial in state.trials:
        if not trial.settings or not trial.measurement or trial.order.purpose == "profile":
            continue
        findings = accuracy_findings(original, state.spec.goal.accuracy, trial.measurement)
        breaches = tuple(finding for finding in findings if finding.rule == "accuracy")
        if breaches and trial.verdict == "sound":
            verdicts.append(TrialRejudged(trial=trial.id, verdict="harmful", findings=breaches))
        elif not breaches and trial.verdict == "harmful" and trial.broken_rules == {"accuracy"}:
            verdicts.append(TrialRejudged(trial=trial.id, verdict="sound"))
    return verdicts


def over_new_limit(state: State, settings: Settings) -> Trial | None:
    """A launch of these settings that passed when it was made, and breaks the limit that is now in force."""
    harmful = (trial for trial in state.trials if trial.rejudged and trial.verdict == "harmful")
    return next((trial for trial in harmful if trial.settings == settings), None)

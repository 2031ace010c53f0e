"""What follows from the latest steering, in sentences."""

from collections.abc import Iterator

from arbor_cli.view import wording
from arbor_schemas.analysis import tries
from arbor_schemas.analysis.rejudging import due_verdicts
from arbor_schemas.events import CampaignSteered
from arbor_schemas.settings import describe
from arbor_schemas.state import State

_TRY_AND_PROOF = 5  # launches: its own, and a pair for each comparison


def notes(before: State, after: State, event: CampaignSteered, is_running: bool) -> list[str]:
    lines = ["It had finished, and goes on from its answer."] if event.reopen else []
    lines += [*_on_budget(after, event), *_on_limit(before, after, event)]
    lines += [*_on_bans(before, after, event), *_on_tries(after, event)]
    if after.survey is None and (event.tries or event.bans):
        lines.append("The engine has not been surveyed yet, so the names could not be checked against its flags.")
    if after.paused or not is_running:
        standing = "paused" if after.paused else "not running"
        lines.append(f"The campaign is {standing}; continue with: arbor resume {after.id}")
    return lines


def _on_budget(state: State, event: CampaignSteered) -> Iterator[str]:
    if event.seconds or event.launches:
        budget = state.spec.budget
        left = wording.duration(max(0, budget.time - state.elapsed))
        yield f"It has {left} and {wording.launches(budget.launches - state.launches)} left."


def _on_limit(before: State, after: State, event: CampaignSteered) -> Iterator[str]:
    if event.max_kl is None:
        return
    yield f"The KL limit was {before.spec.goal.accuracy.max_kl:g}."
    verdicts = {verdict.trial: verdict.verdict for verdict in due_verdicts(after)}
    for trial in before.trials:  # the Critic may have been quicker than this command
        if trial.verdict != after.trials[trial.id].verdict and after.trials[trial.id].rejudged:
            verdicts[trial.id] = "sound" if trial.verdict == "harmful" else "harmful"
    titles = {describe(after.trials[trial].settings): verdict for trial, verdict in verdicts.items()}
    for title, verdict in titles.items():
        yield f"Now {'within' if verdict == 'sound' else 'over'} the limit: {title}"
    if not titles:
        yield "No verdict so far changes."


def _on_bans(before: State, after: State, event: CampaignSteered) -> Iterator[str]:
    kept = before.nodes[before.baseline]
    if after.banned_changes(kept.settings):
        yield f"Rolled back: {kept.title}. What is not banned has to be proved again."
    known = {*after.effective({}).items(), *(item for action in after.actions for item in action.settings.items())}
    known.update(item for node in after.nodes for item in node.settings.items())
    for ban in event.bans if after.offers else ():
        if not any(after.is_named_in([ban.partition("=")[0]], *setting) for setting in known):
            yield f"Nothing on offer so far sets {ban}; check its spelling."
        elif "=" not in ban:
            yield f"{ban} stays as your own command has it."


def _on_tries(state: State, event: CampaignSteered) -> Iterator[str]:
    if not event.tries:
        return
    yield "Each try gets a launch on the best configuration so far, after any launch or comparison that is under way."
    for written in event.tries:
        asked = tries.canonical_settings(state, written).items()
        if earlier := [trial for trial in state.trials if trial.is_evidence and asked <= trial.settings.items()]:
            yield f"{describe(written)} has been launched before, last in trial {earlier[-1].id}."
    left = state.spec.budget.launches - state.launches
    if left < _TRY_AND_PROOF + len(event.tries) - 1:
        yield f"Launches left: {left}, and the proof comes first. Add some with: arbor steer {state.id} --launches 8"

"""What a report says of a campaign's ending: its headline, its command's heading, and what to do next."""

from typing import Literal, NamedTuple

from arbor_cli.report.facts import Facts
from arbor_cli.report.sources import Source
from arbor_cli.report.steerings import standing_notice, withdrawal_notice
from arbor_cli.view import frontier, notices, wording
from arbor_schemas.analysis import evidence
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.state import State
from arbor_schemas.views import answer, points, summary
from arbor_schemas.views.ending import Ending, stop_cause, tried_count
from arbor_schemas.views.next_steps import NextStep, next_steps

Tone = Literal["plain", "pending", "warning", "bad"]


class Verdict(NamedTuple):
    headline: str
    tone: Tone
    sentences: list[str]


_HEADLINES: dict[Ending, tuple[str, Tone]] = {
    "running": ("Still running", "pending"),
    "interrupted": ("Interrupted", "warning"),
    "paused": ("Paused: the host needs attention", "warning"),
    "failed_original": ("The original command failed", "bad"),
    "failed": ("The campaign failed", "bad"),
    "unproved": ("No gain was proved", "warning"),
    "refused_for_accuracy": ("A gain was refused for accuracy", "warning"),
    "no_gain": ("No gain was shown", "plain"),
    "nothing_tried": ("Nothing was tried", "warning"),
}


def verdict(source: Source) -> Verdict | None:
    """None for a gain, and for a `bench` or a `compare` that has its figures."""
    if source.ending not in _HEADLINES:
        return None
    headline, tone = _HEADLINES[source.ending]
    if source.why_unfinished and source.ending == "interrupted":
        headline = "Unfinished"  # it may have gone on since the export
    state = source.state
    if state.result is None:
        sentences = _unfinished(state, source.ending)
    elif source.has_failed:
        sentences = [state.result.message]
    else:
        sentences = _without_gain(state, source.ending)
    return Verdict(headline, tone, list(filter(None, [*sentences, withdrawal_notice(state)])))


def _unfinished(state: State, ending: Ending) -> list[str]:
    sentences = []
    if state.paused:
        sentences += [state.paused.reason, "Nothing is launched, and no time is charged, until it is resumed."]
    elif ending == "running":
        sentences.append(f"Waiting for {summary.waiting_for(state)}.")
    if standing := standing_notice(state):
        sentences += [standing, "No further gain is claimed before a new final comparison."]
    elif state.started.mode == "tune":
        sentences.append("No gain is claimed before the final comparison.")
    if state.keeps and not summary.ratios_mislead(state):
        gain = wording.ratio(summary.gain_so_far(state))
        devices = notices.device_change_suffix(answer.device_change(state, state.baseline))
        sentences.append(f"The changes kept so far have a confirmed gain of {gain}{devices}.")
    return sentences


def _without_gain(state: State, ending: Ending) -> list[str]:
    assert state.result
    cause = f"The search ended because {stop_cause(state)}."
    if ending == "nothing_tried":
        why = state.result.message if len(evidence.calibrations(state)) < 2 else ""  # else it says only "no gain"
        return ["No change was measured, so this says nothing of whether the command can be faster.", cause, why]
    tried = wording.count(tried_count(state), "configuration")
    sentences = [f"Arbor tried {tried}, and the result is the original command. {cause}"]
    if ending == "unproved":
        sentences.append("Changes were kept during the search, but no final comparison proved them.")
    elif ending == "refused_for_accuracy":
        sentences.append("What was faster lost more accuracy than the campaign allows.")
    return [*sentences, state.result.message]


def has_working_command(source: Source, facts: Facts) -> bool:
    """Only one that has been seen to work is offered for copying."""
    return points.is_changed(source.state) or (facts.before is not None and not source.has_failed)


def command_heading(source: Source, facts: Facts) -> str:
    state = source.state
    if not has_working_command(source, facts):
        return "The command that failed" if source.ending == "failed_original" else "The command as it was given"
    if not points.is_changed(state):
        return "The command, unchanged" if state.result else "The command, unchanged so far"
    if state.result:
        return "Serve with the command for your load" if frontier.shown_segments(state) else "Serve with"
    standing = standing_result(state)
    if standing and standing.node == state.baseline:
        return "The best command so far, from the earlier result"
    return "The best command so far, not yet proved"


def steps(source: Source) -> list[NextStep]:
    if source.why_unfinished and source.state.result is None:
        export = f"arbor export {source.state.id} --artifacts"
        return [NextStep(text="Once the campaign has ended, export it again.", command=export)]
    suggested = next_steps(source.state, running=source.status == "running")
    shown_here = ("arbor report ", "arbor tree ")
    return [step for step in suggested if not (step["command"] or "").startswith(shown_here)]

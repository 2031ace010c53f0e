"""`arbor explain` for a flag or a variable."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from arbor_cli.view import setting_history, wording
from arbor_cli.view.setting_history import Asked, History
from arbor_cli.view.updates import trial_lines
from arbor_schemas.errors import BadInput
from arbor_schemas.secrets import is_secret
from arbor_schemas.settings import Settings, describe
from arbor_schemas.state import State, Trial
from arbor_schemas.views import summary


class Explanation(NamedTuple):
    setting: str
    original: Settings  # the user's values or the engine's defaults, where they are known
    values: list[History]
    reason: str  # that there are no values
    notes: list[str]


def explain(state: State, word: str) -> Explanation:
    asked = Asked.parse(word)
    if asked.value and is_secret(asked.name, asked.value):
        raise BadInput(f"{asked.name} holds a secret, which no campaign changes")
    known = setting_history.known_keys(state)
    keys = sorted(key for key in known if asked.covers_key(state, key))
    values = setting_history.histories(state, asked)
    notes = [*setting_history.constraints(state, asked), *setting_history.rejected_suggestions(state, asked)]
    if not (keys or values or notes):
        raise BadInput(_unknown(state, asked.name, known))
    key = keys[0] if keys else values[0].key if values else asked.name
    original = {name: value for name, value in state.effective({}).items() if name in keys}
    reason = "" if values else setting_history.why_never_offered(state, asked, key)
    return Explanation(key, original, values, reason, notes)


def _unknown(state: State, name: str, known: set[str]) -> str:
    close = get_close_matches(name, [describe({key: True}) for key in known], n=1, cutoff=0.8)
    remedy = f"did you mean {close[0]}?" if close else "give a flag, a variable, or a node's number from arbor tree"
    return f"campaign {state.id} never tried {name!r}, and knows no setting of that name; {remedy}"


def as_json(state: State, explanation: Explanation) -> dict[str, Any]:
    values = [_value_json(history) for history in explanation.values]
    return {"campaign": state.id, **explanation._asdict(), "values": values}


def _value_json(history: History) -> dict[str, Any]:
    return history._asdict() | {
        "effect": summary.effect_ratios(history.effect) if history.effect else None,
        "nodes": [node.id for node in history.nodes],
        "launches": [_launch_json(trial) for trial in history.launches],
    }


def _launch_json(trial: Trial) -> dict[str, Any]:
    return {
        "trial": trial.id,
        "node": trial.order.node,
        "purpose": trial.order.purpose,
        "settings": trial.settings,
        "verdict": trial.verdict,
        "reason": trial.problem_text,
    }


def lines(state: State, explanation: Explanation) -> Iterator[str]:
    heading = f"{describe({explanation.setting: True})} in campaign {state.id}"
    yield f"{heading}. The original runs with: {describe(explanation.original)}" if explanation.original else heading
    if explanation.reason:
        yield from ("", f"Never tried: {explanation.reason}")
    for history in explanation.values:
        yield ""
        yield from _value_lines(state, history)
    if explanation.notes:
        yield from ("", *explanation.notes)


def _value_lines(state: State, history: History) -> Iterator[str]:
    name = describe({history.key: True if history.value is None else history.value})
    yield wording.with_reason(f"{name}: {wording.words(history.outcome)}", history.reason)
    if history.effect:
        yield f"  Its effect, estimated from all launches (95% interval): {history.effect.effect_text}"
    if history.idea:
        yield f"  Why it was considered: {history.idea}"
    vetoed = {comparison.node for comparison in state.comparisons if comparison.refused}
    for node in history.nodes:
        if node.outcome in ("kept", "rolled_back") or node.id in vetoed:  # the launches tell the rest
            yield wording.with_reason(f"  #{node.id} {node.title}: {wording.words(node.outcome)}", node.reason)
    if history.launches:
        yield f"  {wording.launches(len(history.launches))} had it:"
    for trial in history.launches:
        if trial.pending:
            yield f"    Trial {trial.id} awaits its review"
        else:
            yield f"    {next(trial_lines(state, trial))}"
            yield from [f"      {trial.problem_text}"] if trial.problem_text and not trial.dropped else []

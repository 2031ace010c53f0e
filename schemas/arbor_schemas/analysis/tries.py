"""The settings that the user has asked to try: which have had their launch, and why one cannot have it."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from arbor_schemas import build_commands
from arbor_schemas.analysis.restrictions import Restrictions
from arbor_schemas.analysis.suggestions import canonical
from arbor_schemas.settings import BUILD, ENV, PATCH, PREPARE, Settings, Value, describe, is_written_as
from arbor_schemas.state import Node, State
from arbor_schemas.survey import Survey

_MAX_NODES = 2  # for one try, since a node can be closed before its launch

# A launch on other devices would take GPUs that nobody has locked, and their speed would pass for a gain.
_PLACES_THE_SERVER = re.compile(rf"--(host|port)|{ENV}\w*(VISIBLE_DEVICES|DEVICE_ORDINAL)")


class Try(NamedTuple):
    number: int  # among all the campaign's tries
    settings: Settings  # under their canonical names, once the host has been surveyed
    node: Node | None  # that launches it
    obstacle: str = ""  # why it has no node, and will get none

    @property
    def waiting(self) -> bool:
        return self.node is None and not self.obstacle


def tries(state: State) -> list[Try]:
    asked = [settings for steering in state.steerings for settings in steering.event.tries]
    return [_progress(state, number, canonical_settings(state, settings)) for number, settings in enumerate(asked)]


def canonical_settings(state: State, written: Settings) -> Settings:
    """The settings as the search names them, from the way in which a person typed them."""
    if state.survey is None:
        return written
    survey = state.survey
    named = {_with_hyphens(survey, name): value for name, value in written.items()}
    settings = dict(canonical(survey, name, _typed(state, name, value)) for name, value in named.items())
    return {key: _as_offered(state, key, value) for key, value in settings.items()}


def obstacle(state: State, settings: Settings) -> str:
    """Why these canonical settings cannot be launched. Empty if they can, or if only the survey could tell."""
    return next(_obstacles(state, settings), "")


def unknown_flag(state: State, name: str) -> str:
    """A complaint, if the engine lists its flags and this is none of them."""
    survey = state.survey
    if survey is None or not survey.flags or not name.startswith("-"):
        return ""
    stem = name.partition(".")[0]
    if survey.flag(name) or survey.flag(stem.replace("_", "-")) or name in _known_keys(state):
        return ""
    similar = get_close_matches(stem, [spelling for flag in survey.flags for spelling in flag.names], n=1)
    return f"this engine has no flag {stem}" + (f"; did you mean {similar[0]}?" if similar else "")


def unknown_choice(survey: Survey, name: str, value: Value) -> str:
    """A complaint, if the flag lists its values and this is none of them."""
    flag = survey.flag(name)
    if flag is None or not flag.choices or isinstance(value, bool):
        return ""
    if any(is_written_as(choice, value) for choice in flag.choices):
        return ""
    return f"{name} has no value {value}; choose from {', '.join(flag.choices)}"


def _progress(state: State, number: int, settings: Settings) -> Try:
    nodes = [node for node in state.nodes if node.opened and node.opened.answers_try == number]
    reviewed = {trial.order.node for trial in state.trials if trial.review}
    if nodes and (nodes[-1].outcome == "open" or nodes[-1].id in reviewed):
        return Try(number, settings, nodes[-1])
    if len(nodes) >= _MAX_NODES:
        return Try(number, settings, None, nodes[-1].reason)
    return Try(number, settings, None, obstacle(state, settings) or _missed(state))


def _missed(state: State) -> str:
    if state.result is None:
        return ""
    if state.result.stop_reason in ("time", "launches"):
        return "the budget had no room for its launch and a proof"
    return "the search ended before its launch"


def _obstacles(state: State, settings: Settings) -> Iterator[str]:
    for key, value in settings.items():
        if _PLACES_THE_SERVER.fullmatch(key):
            yield "Arbor chooses each launch's address and devices"
        if state.survey:
            yield from filter(None, _faults_of_setting(state, state.survey, key, value))
    if state.survey is None:
        return
    changes = state.changes(settings)
    if not changes:
        yield "your own command runs with it already"
    for key, value in changes.items():
        if state.is_frozen(key, value):
            ruling = "you banned" if state.is_banned(key, value) else "goal.frozen covers"
            yield f"{ruling} {describe({key: value})}"
    if motion := state.forbidding_motion(changes):
        yield f"it is forbidden: {motion.event.reason}"
    for violation in Restrictions(state).violations(changes):
        if violation.is_harm:
            yield f"it {violation.reason}, which this campaign's goal does not allow"


def _faults_of_setting(state: State, survey: Survey, key: str, value: Value) -> Iterator[str]:
    yield unknown_flag(state, key)
    yield unknown_choice(survey, key, value)
    flag = survey.flag(key)
    if flag and flag.takes_value == isinstance(value, bool) and key not in _switches(state):
        yield f"{key} takes a value" if flag.takes_value else f"{key} is a switch; give true or false, or no value"
    on_offer = [action.value for action in state.actions if action.key == key]
    if key.startswith((PATCH, PREPARE)) and value not in on_offer:
        yield "only the patches of tasks and the prepared models that are on offer can be launched"
    serve = state.spec.serve
    if key.startswith(BUILD) and not on_offer and not (serve.source and build_commands.takes_options(serve)):
        yield "a build option needs serve.source, and a serve.build with `cmake --build` or {options}"


def _with_hyphens(survey: Survey, name: str) -> str:
    """vLLM takes `--max_num_seqs` too."""
    hyphenated = name.replace("_", "-")
    return hyphenated if survey.flag(hyphenated) and not survey.flag(name) else name


def _typed(state: State, name: str, value: Value) -> Value:
    """`--switch=false` is a boolean, although it was typed as text."""
    flag = state.survey.flag(name) if state.survey else None
    is_switch = (flag is not None and not flag.takes_value) or name in _switches(state)
    if is_switch and isinstance(value, str):
        return next((switch for switch in (True, False) if is_written_as(switch, value)), value)
    return value


def _as_offered(state: State, key: str, value: Value) -> Value:
    """The spelling of the action on offer, so that 0.90 and 0.9 are one value to the search."""
    offered = (action.value for action in state.actions if action.key == key and isinstance(action.value, str))
    return next((other for other in offered if isinstance(value, str) and is_written_as(other, value)), value)


def _switches(state: State) -> set[str]:
    """The user's own knobs that take no value. A custom server's survey does not say."""
    return {knob.key for knob in state.spec.knobs if all(isinstance(value, bool) for value in knob.values)}


def _known_keys(state: State) -> set[str]:
    offered = {key for action in state.actions for key in action.settings}
    return offered | state.effective({}).keys() | {knob.key for knob in state.spec.knobs}

"""Which command a recipe is made of, and what every format must say about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.view import frontier, headline, notices
from arbor_cli.view.shell import portable_line
from arbor_profiler import render
from arbor_schemas import build_commands
from arbor_schemas.analysis import evidence
from arbor_schemas.errors import BadInput
from arbor_schemas.measurements import Command
from arbor_schemas.protocol.rules.reopening import standing_result
from arbor_schemas.settings import ENV, Settings
from arbor_schemas.spec import Serve
from arbor_schemas.state import ROOT, State
from arbor_schemas.survey import Survey
from arbor_schemas.views import summary
from arbor_schemas.views.answer import DeviceChange, device_change
from arbor_schemas.views.frontier import Segment
from arbor_schemas.views.requirements import unmet

CONFIG_ENGINES = ("vllm", "sglang")  # which read their options from a file
_QUANTIZE = "prepare:quantize"


@dataclass(frozen=True)
class Answer:
    state: State
    survey: Survey
    settings: Settings
    command: Command
    title: str  # where it comes from, and what it gains
    device_change: DeviceChange | None
    preparation: str = ""  # the shell line that makes a requantized model

    @property
    def serve(self) -> Serve:
        return self.state.spec.serve

    @property
    def original(self) -> Command:
        command = render.configure(self.serve, self.survey, {}).with_port()
        return command.substitute(build_commands.SOURCE, self.serve.source or build_commands.SOURCE)

    @property
    def devices(self) -> int:
        launches = evidence.launches_of(self.state, self.settings)
        return max((trial.measurement.devices for trial in launches if trial.measurement), default=1)

    @property
    def build_steps(self) -> list[Command]:
        patch = f"{self.state.id}.patch" if self.state.patches(self.settings) else None
        return build_commands.rebuild_commands(self.serve, self.settings, patch)

    def notes(self) -> Iterator[str]:
        """What the campaign did not show of the answer, and what the measured speed needs beyond the command."""
        yield from self._caveats()
        if self.build_steps:
            steps = " && ".join(map(portable_line, self.build_steps))
            yield f"The answer needs a build of its own. In your source tree, first run: {steps}"
        if self.preparation:
            yield f"The answer needs a requantized model. First run: {self.preparation}"
        if notice := notices.device_change_notice(self.device_change):
            yield notice
        if inherited := self._inherited_variables():
            yield f"It was measured with {', '.join(inherited)} set in the environment, which this recipe does not set."
        if self.survey.engine in CONFIG_ENGINES and any(word.startswith("--config=") for word in self.command.words):
            yield "The engine reads --config FILE but ignores --config=FILE, so that file was not measured."

    def _caveats(self) -> Iterator[str]:
        """Whoever deploys the recipe may never see the campaign's result."""
        not_shown = unmet(self.state, ["limits", "accuracy"])
        if self.state.spec.goal.limits and "limits" in not_shown:
            yield f"It was not shown to meet goal.limits: {not_shown['limits']}."
        if self.settings and "accuracy" in not_shown:
            yield f"It was not shown to be accurate: {not_shown['accuracy']}."

    def _inherited_variables(self) -> list[str]:
        """Those that tune the engine. A path among them, such as a cache's, is of that host alone."""
        if self.survey.facts.get("container"):
            return []
        knobs = {knob.key for knob in self.state.spec.knobs}
        return [
            f"{key.removeprefix(ENV)}={value}"
            for key, value in self.survey.settings.items()
            if key.startswith(ENV)
            and key not in knobs
            and key.removeprefix(ENV) not in self.command.env
            and not str(value).startswith("/")
        ]


def choose(state: State, load: float | None) -> Answer:
    goes_on = "" if state.result else ", which goes on; this is its last proved answer"
    source = f"From Arbor's campaign {state.id} ({state.spec.name}){goes_on}."
    state = with_standing_result(state)
    _check_has_answer(state)
    assert state.survey
    if load is not None and state.spec.goal.metric != "frontier":
        raise BadInput(f"--load picks one of a frontier's commands, and campaign {state.id} has one command; remove it")
    if segments := frontier.shown_segments(state):
        segment = _segment_for(state, segments, load)
        node, launched, claim = segment.node, segment.command, frontier.caption(state, segment)
        change = None  # a frontier's gains are per device
    else:
        node, launched = summary.best_node(state), summary.best_command(state)
        change = device_change(state, node)
        claim = _claim(state, node, change)
    settings = state.nodes[node].settings
    command, preparation = _with_own_model_file(state.survey, settings, launched)
    return Answer(state, state.survey, settings, command, f"{source} {claim}.", change, preparation)


def with_standing_result(state: State) -> State:
    """A campaign that was reopened keeps its proved answer until it has another, or a steering rules that out."""
    return state.replace(result=state.result or standing_result(state))


def _check_has_answer(state: State) -> None:
    if state.started.mode != "tune":
        raise BadInput(f"campaign {state.id} is a {state.started.mode}, which changes nothing; name one from arbor run")
    if state.result is None:
        raise BadInput(
            f"campaign {state.id} has not finished, so it has no proved answer; "
            f"arbor status {state.id} says how to go on, or how to end it with what it has found"
        )
    if state.result.stop_reason == "failed" or state.survey is None:
        raise BadInput(f"campaign {state.id} ended without an answer; arbor status {state.id} says why")


def _claim(state: State, node: int, change: DeviceChange | None) -> str:
    if node == ROOT:
        return "No gain was shown, so this is your original command"
    gain = summary.headline_gain(state)
    if gain is None:
        return "It meets the limits, which the original met at no load"
    metric = headline.metric_name(state.spec.goal, change)
    return f"Gain in {metric}: {gain.ratio:.2f}x (interval {gain.low:.2f} to {gain.high:.2f})"


def _segment_for(state: State, segments: list[Segment], load: float | None) -> Segment:
    """No command is the default among several, since each was shown to gain only at its own loads."""
    if load is None and len(segments) == 1:
        return segments[0]
    for segment in segments:
        if load is not None and segment.loads[0] <= load <= segment.loads[-1]:
            return segment
    problem = "has a command for each range of loads" if load is None else f"shows nothing for a load of {load:g}"
    choices = [f"  {frontier.caption(state, segment)}" for segment in segments]
    raise BadInput("\n".join([f"campaign {state.id} {problem}; give --load a number within one of these:", *choices]))


def _with_own_model_file(survey: Survey, settings: Settings, command: Command) -> tuple[Command, str]:
    """A requantized model lies in a profiler's folder. The recipe makes one beside the user's model instead."""
    kind = settings.get(_QUANTIZE)
    prepared = flag_value(command.words, "--model")
    if not kind or kind == survey.settings.get(_QUANTIZE) or not prepared:
        return command, ""
    source = PurePosixPath(str(survey.settings["--model"]))
    target = str(source.with_name(f"{source.stem}-{kind}.gguf"))
    step = Command(words=("llama-quantize", "--allow-requantize", str(source), target, str(kind)))
    return command.substitute(prepared, target), portable_line(step)

"""The steps from a campaign file, or a bare command, to a campaign that can start."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from arbor_cli.campaign_file import (
    device,
    host,
    placeholders,
    secrets,
    source_tree,
    traffic,
    variables,
)
from arbor_cli.campaign_file.commands import flag_value
from arbor_cli.campaign_file.document import Document
from arbor_cli.campaign_file.fields import Parsed, to_spec
from arbor_cli.campaign_file.installed_engine import InstalledEngine, Locate
from arbor_cli.campaign_file.problems import Problem, suggest_choices
from arbor_cli.campaign_file.validation_errors import first_problem
from arbor_cli.printable import escape_unprintable
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Accuracy, Budget, Serve, Spec, Workload

_MAX_SPEC_BYTES = 100_000  # the spec is stored in the campaign's first event
_MAX_NAME_LENGTH = 255
_MAX_MESSAGE_LENGTH = 1000
_MODEL_FLAGS = ("--model", "--model-path", "-hf", "--hf-repo")

HasDataset = TypeVar("HasDataset", Workload, Accuracy)


@dataclass(frozen=True)
class Campaign:
    spec: Spec
    secrets: dict[str, str] = field(repr=False)  # the value of each ${NAME} that replaced a secret in the spec
    inputs: dict[str, bytes] = field(default_factory=dict, repr=False)  # "prompts" and "questions", as JSON
    notes: tuple[str, ...] = ()  # what was dropped from the pasted command or a dataset, or filled in
    file: Path | None = None  # that it was read from


def load(path: Path, budget: str | None = None, fleet: bool = False, locate: Locate | None = None) -> Campaign:
    """`budget` is the text of --budget. In a `fleet` the server runs on other hosts, so this one is not checked."""
    with _document(path) as document:
        folder = path.absolute().parent
        parsed = to_spec(document.data, _campaign_name(path.stem), None if fleet else folder)
        return replace(_prepare(parsed, folder, budget, fleet, locate), file=path.absolute())


def for_running_server(serve: Serve, path: Path | None, name: str, budget: str | None) -> Campaign:
    """All of a campaign file but its server, for `arbor bench --url`. `name` is for a campaign without a file."""
    if path is None:
        return _prepare_without_launch(serve, {}, name, Path.cwd(), budget)
    with _document(path) as document:
        data = {} if document.data is None else document.data
        return _prepare_without_launch(serve, data, path.stem, path.absolute().parent, budget)


@contextmanager
def _document(path: Path) -> Iterator[Document]:
    """Turns a `Problem` into a message that names the file and the line."""
    document = None
    try:
        document = Document(path)
        yield document
    except Problem as problem:
        line = problem.line
        if document and not line:
            line = document.line_of(problem.path)
        raise _bad_input(f"{path}:{line}" if line else str(path), problem) from None


def from_command(
    words: Sequence[str], budget: str | None = None, fleet: bool = False, locate: Locate | None = None
) -> Campaign:
    """For `arbor run -- COMMAND`, where the whole command may also be one quoted word."""
    is_quoted = len(words) == 1 and not os.access(words[0], os.F_OK)
    command = words[0] if is_quoted else list(words)
    try:
        parsed = to_spec({"serve": {"command": command}}, "campaign", None if fleet else Path.cwd())
        campaign = _prepare(parsed, Path.cwd(), budget, fleet, locate)
    except Problem as problem:
        raise _bad_input("the command after --", problem) from None
    name = _campaign_name(_model_name(campaign.spec.serve.command))
    return replace(campaign, spec=campaign.spec.model_copy(update={"name": name}))


def _prepare(parsed: Parsed, folder: Path, budget: str | None, fleet: bool, locate: Locate | None) -> Campaign:
    _check_size(parsed.spec)
    spec, variable_notes = _resolve_variables(parsed, fleet)
    _check_size(spec)
    spec, secret_values = secrets.extract_secrets(spec, parsed.secrets)
    spec = _resolve(spec, folder, fleet)
    placeholders.check_wrapper(spec)
    placeholders.check_build_options(spec)
    if not fleet:
        host.check_installed(spec)
    placeholders.check_port(spec.serve)
    if budget is not None:
        spec = _with_time_budget(spec, budget)
    engine = InstalledEngine(spec, secret_values, locate, is_here=not fleet)
    on_gpu = device.uses_gpu(spec.serve, engine, fleet)
    spec, inputs, dataset_notes = traffic.complete(spec, on_gpu)
    engine.check_frozen_names()  # last, since it may be slow
    notes = dict.fromkeys(map(secrets.redact, [*parsed.notes, *variable_notes, *engine.notes, *dataset_notes]))
    return Campaign(spec, secret_values, inputs, tuple(notes))


def _prepare_without_launch(serve: Serve, data: object, name: str, folder: Path, budget: str | None) -> Campaign:
    notes = []
    if isinstance(data, dict):
        notes = [f"{key} is ignored, since --url launches nothing" for key in ("serve", "knobs") if key in data]
        data = {**data, "serve": {"command": ["none"]}, "knobs": []}
    spec = _resolve_datasets(to_spec(data, _campaign_name(name), folder).spec, folder)
    if not spec.workload.model_fields_set:
        notes.append("the default workload is light; give your own in a file, as in arbor bench --url URL FILE")
    spec, secret_values = secrets.extract_secrets(spec.model_copy(update={"serve": serve}), {})
    if budget is not None:
        spec = _with_time_budget(spec, budget)
    spec, inputs, dataset_notes = traffic.complete(spec, on_gpu=False)  # the device is unknown, so go lightly
    return Campaign(spec, secret_values, inputs, (*notes, *map(secrets.redact, dataset_notes)))


def _check_size(spec: Spec) -> None:
    size = len(spec.model_dump_json().encode())
    if size <= _MAX_SPEC_BYTES:
        return
    if len(spec.model_dump_json(include={"knobs"}).encode()) > size / 2:
        count = sum(len(knob.values) for knob in spec.knobs)
        raise Problem("knobs", f"their {count:,} values take the settings over 100 kB; list fewer, or shorter ones")
    raise Problem((), "has over 100 kB of settings; move long arguments into files that the server reads")


def _resolve_variables(parsed: Parsed, fleet: bool) -> tuple[Spec, list[str]]:
    if fleet:
        return parsed.spec, variables.fleet_notes(parsed.spec, parsed.secrets)
    host.check_variables_are_set(parsed.spec, parsed.secrets)
    environment = {name: value for name, value in os.environ.items() if name not in parsed.secrets}
    try:
        return variables.fill_in(parsed.spec, environment)
    except ValidationError as error:
        raise first_problem(error) from None


def _resolve(spec: Spec, folder: Path, fleet: bool) -> Spec:
    """Makes paths absolute, and detects the engine."""
    cwd = spec.serve.cwd if fleet else host.existing_path(spec.serve.cwd, folder, "serve.cwd", "folder")
    serve = source_tree.resolve_source(spec.serve.model_copy(update={"cwd": cwd}), folder)
    serve = serve.model_copy(update={"engine": _resolve_engine(serve)})
    return _resolve_datasets(spec.model_copy(update={"serve": serve}), folder)


def _resolve_datasets(spec: Spec, folder: Path) -> Spec:
    accuracy = _resolve_dataset(spec.goal.accuracy, folder, "goal.accuracy.dataset")
    sections = {
        "workload": _resolve_dataset(spec.workload, folder, "workload.dataset"),
        "goal": spec.goal.model_copy(update={"accuracy": accuracy}),
    }
    return spec.model_copy(update=sections)


def _resolve_engine(serve: Serve) -> str:
    from arbor_profiler import engines

    if serve.engine == "auto":
        return engines.detect(serve)
    if serve.engine not in engines.NAMES:
        raise Problem("serve.engine", f"unknown engine; {suggest_choices(serve.engine, ['auto', *engines.NAMES])}")
    return serve.engine


def _resolve_dataset(section: HasDataset, folder: Path, field_name: str) -> HasDataset:
    if section.dataset is None:
        return section
    return section.model_copy(update={"dataset": host.existing_path(section.dataset, folder, field_name)})


def _with_time_budget(spec: Spec, time: str) -> Spec:
    try:
        budget = Budget.model_validate({**spec.budget.model_dump(), "time": time})
    except ValidationError as error:
        raise BadInput(f"--budget: {first_problem(error).message}") from None
    return spec.model_copy(update={"budget": budget})


def _model_name(command: Sequence[str]) -> str:
    """Falls back on the program's name."""
    guesses = [
        flag_value(command, *_MODEL_FLAGS),
        next((word for word in command if word.endswith(".gguf")), None),
        flag_value(command, "serve"),  # as in `vllm serve MODEL`
    ]
    model = next((guess for guess in guesses if guess and not guess.startswith("-")), command[0])
    return Path(model).name.removesuffix(".gguf") or "campaign"


def _campaign_name(text: str) -> str:
    return escape_unprintable(text)[:_MAX_NAME_LENGTH]


def _bad_input(source: str, problem: Problem) -> BadInput:
    message = secrets.redact(f"{source}: {problem}")
    return BadInput(escape_unprintable(message)[:_MAX_MESSAGE_LENGTH])

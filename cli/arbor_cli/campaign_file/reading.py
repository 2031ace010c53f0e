"""The steps from a file, or a bare command, to a campaign."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from arbor_cli.campaign_file import datasets, host, secrets, workload
from arbor_cli.campaign_file.commands import option
from arbor_cli.campaign_file.document import Document
from arbor_cli.campaign_file.fields import explained, to_spec
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Accuracy, Budget, Spec, Workload

MAX_SPEC_BYTES = 100_000  # it is stored in the campaign's first event
MODEL_FLAGS = ("--model", "--model-path", "-hf", "--hf-repo")

HasDataset = TypeVar("HasDataset", Workload, Accuracy)


@dataclass(frozen=True)
class Campaign:
    spec: Spec
    secrets: dict[str, str] = field(repr=False)  # by the NAME that stands for each as ${NAME}
    inputs: dict[str, bytes] = field(default_factory=dict, repr=False)  # "prompts" and "questions", as JSON


def load(path: Path, budget: str | None = None, fleet: bool = False) -> Campaign:
    """`budget` is the text of --budget. In a `fleet`, the server runs on hosts of which nothing is known here."""
    document = None
    try:
        document = Document(path)
        return _campaign(to_spec(document.data, _printable(path.stem)), path.absolute().parent, budget, fleet)
    except Problem as problem:
        line = problem.line or (document and document.line(problem.place))
        raise _bad_input(f"{path}:{line}" if line else str(path), problem) from None


def from_command(words: Sequence[str], budget: str | None = None, fleet: bool = False) -> Campaign:
    quoted = len(words) == 1 and not os.access(words[0], os.F_OK)
    try:
        spec = to_spec({"serve": {"command": words[0] if quoted else list(words)}}, "campaign")
        campaign = _campaign(spec, Path.cwd(), budget, fleet)
    except Problem as problem:
        raise _bad_input("the command after --", problem) from None
    name = _printable(_served(campaign.spec.serve.command))
    return replace(campaign, spec=campaign.spec.model_copy(update={"name": name}))


def _campaign(spec: Spec, folder: Path, budget: str | None, fleet: bool) -> Campaign:
    if len(spec.model_dump_json().encode()) > MAX_SPEC_BYTES:
        raise Problem((), "holds over 100 kB of settings; move long arguments into files that the server reads")
    if not fleet:
        host.check_references(spec)
    spec, values = secrets.lift(spec)
    spec = _completed(spec, folder, fleet)
    host.check_commands(spec, installed_here=not fleet)
    return Campaign(spec if budget is None else _with_time(spec, budget), values, datasets.inputs(spec))


def _completed(spec: Spec, folder: Path, fleet: bool) -> Spec:
    cwd = spec.serve.cwd if fleet else host.existing(spec.serve.cwd, folder, "serve.cwd", "folder")
    serve = host.with_source(spec.serve.model_copy(update={"cwd": cwd}), folder)
    gpu = (serve.hardware or "").lower() != "cpu" and (fleet or host.has_gpu(serve))
    accuracy = _located(spec.goal.accuracy, folder, "goal.accuracy")
    sections = {
        "serve": serve.model_copy(update={"engine": host.engine(serve)}),
        "workload": workload.completed(_located(spec.workload, folder, "workload"), gpu),
        "goal": spec.goal.model_copy(update={"accuracy": accuracy}),
    }
    return spec.model_copy(update=sections)


def _located(section: HasDataset, folder: Path, name: str) -> HasDataset:
    if section.dataset is None:
        return section
    return section.model_copy(update={"dataset": host.existing(section.dataset, folder, f"{name}.dataset")})


def _with_time(spec: Spec, time: str) -> Spec:
    try:
        budget = Budget.model_validate({**spec.budget.model_dump(), "time": time})
    except ValidationError as error:
        raise BadInput(f"--budget: {explained(error).remedy}") from None
    return spec.model_copy(update={"budget": budget})


def _served(command: Sequence[str]) -> str:
    """The model's name, or else the program's."""
    guesses = [
        option(command, *MODEL_FLAGS),
        next((word for word in command if word.endswith(".gguf")), None),
        option(command, "serve"),
    ]
    model = next((guess for guess in guesses if guess and not guess.startswith("-")), command[0])
    return Path(model).name.removesuffix(".gguf") or "campaign"


def _bad_input(source: str, problem: Problem) -> BadInput:
    return BadInput(_printable(secrets.redact(f"{source}: {problem}"), limit=1000))


def _printable(text: str, limit: int = 255) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)[:limit]

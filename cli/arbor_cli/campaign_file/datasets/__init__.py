"""Prompt and question files as people save them, read into the one form that every host gets."""

from collections.abc import Callable, Iterable
from pathlib import Path

from arbor_cli.campaign_file.datasets import files, prompts, questions
from arbor_cli.campaign_file.datasets.rows import BadFile, Row
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.model import Model
from arbor_schemas.spec import Spec


def inputs(spec: Spec) -> dict[str, bytes]:
    """The JSON of the `Prompts` and of the `Questions` that the spec names, by absolute paths."""
    found, accuracy = {}, spec.goal.accuracy
    if accuracy.dataset and accuracy.command:
        raise Problem("goal.accuracy", "give either dataset or command, as there is one score; remove the other")
    if spec.workload.dataset:
        found["prompts"] = _read(Path(spec.workload.dataset), prompts.collect, "workload.dataset")
    if accuracy.dataset:
        found["questions"] = _read(Path(accuracy.dataset), questions.collect, "goal.accuracy.dataset")
    return found


def _read(path: Path, collect: Callable[[Iterable[Row]], Model], field: str) -> bytes:
    try:
        return collect(files.rows(path)).model_dump_json().encode()
    except OSError as error:
        raise Problem(field, f"{path}: cannot be read ({error.strerror}); check its permissions") from None
    except BadFile as error:
        raise Problem(field, f"{path}, {error.where}: {error}" if error.where else f"{path}: {error}") from None

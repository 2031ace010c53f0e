"""Reads a campaign's prompt and question files into the one form that every host gets.

`formats.py` turns a file into rows, and is where a new file format goes. `prompts.py` and `questions.py` interpret the
rows, and `rows.py` lists the field names that they look for.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from arbor_cli.campaign_file.datasets import formats, prompts, questions
from arbor_cli.campaign_file.datasets.rows import BadDataset, Row
from arbor_cli.campaign_file.problems import Problem
from arbor_schemas.model import Model
from arbor_schemas.spec import Spec


def read_inputs(spec: Spec) -> dict[str, bytes]:
    """The spec's `Prompts` and `Questions`, each as JSON. The spec's paths must be absolute."""
    accuracy = spec.goal.accuracy
    if accuracy.dataset and accuracy.command:
        raise Problem("goal.accuracy", "give either dataset or command, since there is only one score")
    inputs = {}
    if spec.workload.dataset:
        inputs["prompts"] = _read(Path(spec.workload.dataset), prompts.from_rows, "workload.dataset")
    if accuracy.dataset:
        inputs["questions"] = _read(Path(accuracy.dataset), questions.from_rows, "goal.accuracy.dataset")
    return inputs


def _read(path: Path, from_rows: Callable[[Iterable[Row]], Model], field: str) -> bytes:
    try:
        return from_rows(formats.read_rows(path)).model_dump_json().encode()
    except OSError as error:
        raise Problem(field, f"{path}: cannot be read ({error.strerror}); check its permissions") from None
    except BadDataset as error:
        location = f"{path}, {error.location}" if error.location else path
        raise Problem(field, f"{location}: {error}") from None

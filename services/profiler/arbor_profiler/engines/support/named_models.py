"""The checkpoints and draft models that the user named."""

from collections.abc import Iterable
from pathlib import Path

from arbor_schemas.capacity import ModelKind, NamedModels
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Survey


def missing(serve: Serve, survey: Survey, cwd: Path, all_are_paths: bool = False) -> list[str]:
    """The paths that do not exist. A container has paths of its own, and any other name may be downloaded."""
    if survey.facts.get("container"):
        return []
    names = (*serve.checkpoints, *serve.draft_models)
    return [name for name in names if (all_are_paths or name.startswith(("/", "."))) and not (cwd / name).exists()]


def by_kind(models: Iterable[tuple[ModelKind, str]]) -> NamedModels:
    grouped = NamedModels()
    for kind, name in models:
        grouped[kind] = (*grouped.get(kind, ()), name)
    return grouped


def with_note(survey: Survey, left_out: list[str], reason: str) -> Survey:
    if not left_out:
        return survey
    note = f"{survey.facts.get('note', '')} Not tried: {', '.join(left_out)}, {reason}.".strip()
    return survey.model_copy(update={"facts": survey.facts | {"note": note}})

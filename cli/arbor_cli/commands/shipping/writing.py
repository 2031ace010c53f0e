"""`arbor recipe`."""

import asyncio
import re
from pathlib import Path
from typing import Any

from arbor_cli import patches
from arbor_cli.commands import output
from arbor_cli.commands.selection import existing_home, find_campaign
from arbor_cli.connection import Connector
from arbor_cli.home import Home
from arbor_cli.recipe import Options, Recipe, write
from arbor_cli.recipe.answers import with_standing_result
from arbor_cli.view import text
from arbor_cli.view.shell import portable_line
from arbor_eventstore.artifacts import ArtifactMissing
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.state import State

_FILE_NAMES = {
    "shell": "serve.sh",
    "flags": "flags.txt",
    "vllm-config": "config.yaml",
    "compose": "compose.yaml",
    "kubernetes": "deployment.yaml",
}


def recipe(
    campaign: str | None,
    format: str,
    destination: str,
    image: str | None,
    load: float | None,
    config: Path | None,
    json: bool,
) -> None:
    _check_options(format, image, config)
    home = existing_home()
    state, patch = _read(home, campaign)
    file = output.resolve_file(destination, f"{state.id}-{_FILE_NAMES[format]}")  # never the user's own compose.yaml
    written = write(state, format, Options(file, image, load, config))
    if written.holds_secret and not (file and (file.is_file() or not file.exists())):
        raise BadInput("your config file holds a secret, which Arbor never prints; give -o a file")
    patch_file = patches.save(home, state, patch)
    if file:
        _save(written, file, is_script=format == "shell")
    if json:
        text.print_json({"campaign": state.id, "format": format, "file": file, "patch": patch_file} | _json(written))
        return
    if not file:
        output.save([written.text.removesuffix("\n")], None)
    text.print_notice(*_remarks(written, file, patch_file))


def _check_options(format: str, image: str | None, config: Path | None) -> None:
    if image is not None and format not in ("compose", "kubernetes"):
        raise BadInput("--image is for --format compose or kubernetes")
    if image is not None and not re.fullmatch(r"\w[\w.:/@-]*", image, re.ASCII):
        raise BadInput(f"--image: {image!r} is not an image's name, such as registry.example/vllm:0.35")
    if config and format in ("shell", "flags"):
        raise BadInput(f"--format {format} does not read the server's config file; remove --config")


def _read(home: Home, word: str | None) -> tuple[State, bytes]:
    async def read() -> tuple[State, bytes]:
        campaign = await find_campaign(connector, word)
        async with connector.log(role=None, campaign=campaign) as log:
            state = log.states[campaign]
            try:
                return state, await patches.fetch(log, with_standing_result(state))
            except ArtifactMissing:
                connector.require_whole_artifacts()
                raise Failed(f"the answer of campaign {state.id} needs a patch, which this log lacks") from None

    with Connector.open(home) as connector:
        return asyncio.run(read())


def _save(written: Recipe, file: Path, is_script: bool) -> None:
    """A file that is replaced keeps its mode, so a new one is given its mode first."""
    if not file.exists() and (written.holds_secret or is_script):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600 if written.holds_secret else 0o777)
        except OSError as error:
            raise BadInput(f"cannot write {file}: {error.strerror}; give -o another path") from None
    output.save([written.text.removesuffix("\n")], file)


def _json(written: Recipe) -> dict[str, Any]:
    start = written.start
    return {
        "text": None if written.holds_secret else written.text,
        "start": {"command": start.words, "env": start.env} if start else None,
        "notes": written.notes,
    }


def _remarks(written: Recipe, file: Path | None, patch_file: Path | None) -> list[str]:
    lines = [f"Wrote {file}. {written.title}" if file else written.title, *written.notes]
    if patch_file:
        lines.append(f"The patch is {patch_file}; copy it into your source tree.")
    if written.start:
        lines.append(f"Start with: {portable_line(written.start)}")
    return lines

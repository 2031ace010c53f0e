import json
import os

import pytest

from arbor_cli.campaign_file import load

PROGRAMS = [
    "vllm",
    "sglang",
    "llama",
    "llama-server",
    "srv",
    "python",
    "python3",
    "uv",
    "docker",
    "podman",
    "apptainer",
]
# Says how it was started, so that a real shell can be the judge.
PROGRAM = '#!/bin/bash\nprintf "%s\\0" "$PWD" "${0##*/}" "$@" > "$SEEN"; env -0 > "$SEEN.env"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds model files, and stand-in programs that are on the PATH."""
    for name in ["bin/" + program for program in PROGRAMS] + ["build/bin/llama-server"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(PROGRAM)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "heron-small").mkdir()
    (tmp_path / "heron-small/heron.gguf").touch()
    (tmp_path / "model.gguf").touch()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.defpath}")
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    return tmp_path


@pytest.fixture
def paste(folder):
    def paste(command, fleet=False, sections=None, **serve):
        file = folder / "c.json"
        file.write_text(json.dumps({"serve": {"command": command, **serve}, **(sections or {})}))
        return load(file, fleet=fleet)

    return paste

"""What every tuner is given, and what it hands back."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from arbor_cli import campaign_file
from arbor_cli.local.demo import model
from arbor_schemas.measurements import Command
from arbor_schemas.settings import Settings
from arbor_schemas.spec import Spec

SMALL = model.REPOSITORY
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"


@dataclass(frozen=True)
class Setup:
    folder: Path  # of this run alone
    server: Path
    launches: int
    minutes: float = 120
    repository: str = SMALL
    source: Path | None = None  # with one, its build is the original, and builds and patches are allowed

    def file(self) -> Path:
        serve = {"command": [str(self.server), "-m", str(model.fetch(self.repository))]}
        workload = {"input_tokens": 64, "output_tokens": 32, "concurrency": 8, "requests": 8}
        if self.source:
            serve["command"][0] = "{source}/build/bin/llama-server"
            serve |= {"source": str(self.source), "build": "cmake --build build --target llama-server llama-perplexity"}
        campaign = {
            "name": self.folder.name,
            "serve": serve,
            "workload": workload,
            "budget": {"launches": self.launches, "time": f"{self.minutes * 60:.0f}s"},
        }
        if not self.source:
            campaign["budget"]["llm_dollars"] = 0  # the peers have no model either
        self.folder.mkdir(parents=True, exist_ok=True)
        file = self.folder / "campaign.yaml"
        file.write_text(json.dumps(campaign))
        return file

    def spec(self) -> Spec:
        return campaign_file.load(self.file()).spec


class Answer(BaseModel):
    settings: Settings
    command: Command
    launches: int
    claimed: float | None = None  # by the tuner's own readings
    noise: float | None = None  # between launches of one configuration
    found_at: int | None = None  # the first launch that held all its settings
    kept_at: int | None = None  # the last launch of their confirmation

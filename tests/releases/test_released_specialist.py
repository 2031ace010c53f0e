"""A specialist that runs on the code of release 1d0a4c1 joins a campaign that today's code starts."""

import json
import os
import subprocess
import sys

import pytest

from arbor_schemas.events import CampaignStarted
from arbor_schemas.spec import Spec
from tests.releases.test_format_1 import STORED
from tests.support.gate import Gate
from tests.support.manual import ROOT
from tests.support.terminal import BackgroundCommand, ask, eventually

RELEASE = "1d0a4c1"
SURFACE = (STORED / "surface.txt").read_text().splitlines()
SPECIALIST = """
from arbor_specialists import Proposal, Specialist

class Batcher(Specialist):
    name = "batcher"
    domain = "framework"

    def work(self, brief, source):
        return Proposal(settings={"--batch": "8"})
"""
RELEASED_FIELDS = [{}, {"budget": {"llm_tokens": "2M"}}, {"workload": {"dataset": "rows.jsonl", "ignore_eos": False}}]
ADDED_FIELDS = [
    {"budget": {"llm_dollars": 5}},
    {"budget": {"llm_tokens": "2M", "llm_dollars": 50}},
    {"goal": {"allow": ["device_count"]}},
    {"workload": {"sampling": {}}},
    {"workload": {"soak": "1m", "rate": 2}},
    {"models": {"effort": {"critic": "low"}}},
]


def start(sections, **fields):
    spec = Spec.model_validate({"serve": {"command": ["server"]}} | sections)
    return CampaignStarted(root_key="", spec=spec, seed=0, **fields)


def unknown_to_format_1(started):
    sections = {name: fields for name, fields in started.stored_body()["spec"].items() if isinstance(fields, dict)}
    names = [f"schema {section.title()}.{field}" for section, fields in sections.items() for field in fields]
    return [name for name in names if name not in SURFACE]


@pytest.mark.parametrize("sections", RELEASED_FIELDS)
def test_a_stored_spec_has_no_new_field_that_the_user_did_not_ask_for(sections):
    assert unknown_to_format_1(start(sections)) == []


@pytest.mark.parametrize("started", [*map(start, ADDED_FIELDS), start({}, mode="bench"), start({}, mode="compare")])
def test_format_1_stays_out_of_a_campaign_that_it_would_misread(started):
    assert unknown_to_format_1(started)


@pytest.mark.parametrize("sections", RELEASED_FIELDS + ADDED_FIELDS)
def test_a_stored_start_reads_back_whole(sections):
    started = start(sections)
    assert CampaignStarted.model_validate(started.stored_body()) == started


def test_the_defaults_that_stored_specs_rely_on_never_change():
    spec = start({}).spec
    assert (spec.budget.llm_tokens, spec.budget.llm_dollars) == (10**9, 50)
    assert (spec.serve.share_devices, spec.serve.checkpoints, spec.serve.draft_models) == (False, (), ())
    assert (spec.workload.sampling, spec.workload.ignore_eos, spec.workload.soak) == (None, None, None)
    assert (spec.goal.allow, spec.models.effort, spec.models.prices) == ((), {}, {})


@pytest.fixture
def released_environment(tmp_path):
    """In it, Python imports the release's packages in place of today's."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASE}")
    (source := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    folders = {str(package.parent) for package in [*source.glob("*/arbor_*"), *source.glob("services/*/arbor_*")]}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    where = [sys.executable, "-c", "import arbor_schemas; print(arbor_schemas.__file__)"]
    assert subprocess.check_output(where, env=environment, text=True).startswith(str(source))
    return environment


def write_campaign(folder, gate):
    """Only released fields. With `stop`, other tests' use of the processor is not judged."""
    (folder / "rows.jsonl").write_text("".join(json.dumps({"prompt": f"row {n} of many"}) + "\n" for n in range(99)))
    campaign = {
        "serve": {"command": gate.command("--batch", "1", "--token-ms", "1"), "stop": ["true"]},
        "workload": {"dataset": "rows.jsonl", "concurrency": 8, "requests": 8},
        "knobs": [{"flag": "--batch", "default": 1, "values": [1, 2]}],
    }
    (file := folder / "campaign.yaml").write_text(json.dumps(campaign))
    return file


def test_a_released_specialist_joins_and_its_setting_is_kept(released_environment, nats_server, tmp_path, monkeypatch):
    (tmp_path / "locks").mkdir()
    monkeypatch.setenv("ARBOR_LOCKS", str(tmp_path / "locks"))
    (tmp_path / "batcher.py").write_text(SPECIALIST)
    serve = "serve", "specialist", "--class", f"{tmp_path / 'batcher.py'}:Batcher"
    gate = Gate(tmp_path / "gate")
    with BackgroundCommand(["run", write_campaign(tmp_path, gate), "--json"], tmp_path / "run.log") as run:
        eventually(gate.held_servers)
        with BackgroundCommand(serve, tmp_path / "specialist.log", env=released_environment) as specialist:
            eventually(lambda: "SpecialistAnnounced" in specialist.log())
            gate.open()
            result = run.result()
    assert [(change["setting"], change["to"]) for change in result["changes"]] == [("--batch", "8")], specialist.log()
    assert ask("sql", "SELECT spec->>'$.workload.ignore_eos' AS eos FROM campaigns") == [{"eos": "false"}]

"""The generated documents against what is really said, and a specialist that shares no code with Arbor."""

import json
import re
import shutil
import subprocess
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

from arbor_common.claims import is_alive
from arbor_eventstore.asyncapi import document as asyncapi
from arbor_eventstore.asyncapi import schemas
from arbor_eventstore.broker import accounts
from arbor_eventstore.reader import SIGNATURE
from arbor_orchestrator.suggestions import suggested_actions
from arbor_schemas import events as e
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Flag, Hardware, Survey
from tests.support.deployment import Deployment
from tests.support.sim import simulate
from tests.support.terminal import arbor

EXAMPLE = Path(__file__).parents[3] / "examples/javascript/specialist.cjs"
document = cache(asyncapi.document)


@pytest.fixture(scope="module")
def entries():
    return simulate(launches=20).entries


@cache
def validators(name):
    """By the event's own schema, and by the document's."""
    payload = document()["channels"][name]["messages"][name]["payload"]
    return Draft7Validator(schemas.of_event(name)), Draft7Validator(payload | {"components": document()["components"]})


def test_every_entry_of_a_campaign_fits_its_channel(entries):
    for entry in entries:
        *_, role, name = entry.subject.split(".")
        channel = document()["channels"][name]
        assert channel["address"].format(campaign=entry.campaign, role=role) == entry.subject
        assert role in channel["parameters"]["role"]["enum"]
        Draft7Validator(channel["messages"][name]["headers"]).validate({SIGNATURE: entry.signature})
        for validator in validators(name):
            validator.validate(json.loads(entry.data))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda stored: stored.pop("seen_hash"),
        lambda stored: stored.update(type="TaskFinished"),
        lambda stored: stored["body"].update(trial=-1),
        lambda stored: stored["body"]["measurement"]["runs"][0]["samples"][0].__setitem__(0, "soon"),
    ],
    ids=["envelope", "type", "body", "tuple"],
)
def test_a_wrong_event_does_not_validate(entries, spoil):
    stored = json.loads(next(entry.data for entry in entries if b'"samples"' in entry.data))
    spoil(stored)
    assert not any(validator.is_valid(stored) for validator in validators("TrialFinished"))


def test_the_channels_are_what_the_broker_lets_members_use():
    def shape(address):
        return re.sub(r"{\w+}|>", "*", address)

    channels = {name: channel["address"] for name, channel in document()["channels"].items() if channel["address"]}
    assert channels.keys() >= e.EVENTS.keys()
    described = {re.sub(r"\.{role}\.\w+", ".specialist.*", address) for address in channels.values()}
    assert set(map(shape, described)) == set(
        map(shape, [*accounts.imported_subjects("specialist"), *accounts.PEER_SUBJECTS])
    )


def test_the_command_prints_the_document_or_one_schema():
    assert json.loads(arbor("schema").stdout) == document()
    Draft7Validator.check_schema(printed := json.loads(arbor("schema", "TaskFinished").stdout))
    assert printed["properties"]["type"]["const"] == "TaskFinished"
    assert "did you mean TaskFinished?" in arbor("schema", "TaskFinish", code=2).stderr


@pytest.fixture
def node():
    """Starts the example."""
    probe = ["node", "-e", "require('@nats-io/transport-node')"]
    if not shutil.which("node") or subprocess.run(probe, cwd=EXAMPLE.parent, capture_output=True).returncode:
        pytest.skip("needs node and its NATS client: npm install in examples/javascript, or set NODE_PATH")
    started = []
    yield lambda *words: started.append(subprocess.Popen(["node", EXAMPLE, *words]))
    for process in started:
        process.kill()
        process.wait()


async def test_a_specialist_in_javascript_takes_over_a_task_and_its_settings_count(node, nats_server, tmp_path):
    async def must(log, *events):
        assert [await log.append("c", event) for event in events] == [None] * len(events)

    def task(number):
        return e.TaskOpened(task=number, specialist="threads", domain="framework", goal="faster", seconds=60)

    async def reaches(condition):
        assert await orchestrator.until(lambda: condition(orchestrator.states["c"]), 20), orchestrator.ledgers[
            "c"
        ].voids

    with Deployment(tmp_path) as deployment:
        async with AsyncExitStack() as stack:
            roles = "operator", "orchestrator", "profiler", "specialist"
            operator, orchestrator, profiler, earlier = [
                await stack.enter_async_context(deployment.log(r)) for r in roles
            ]
            spec, root_key = Spec(serve=Serve(command=("server",))), operator.author.identity.root_key
            survey = Survey(engine="custom", flags=(Flag(names=("--threads",)),), hardware=Hardware(cores=8))
            await must(operator, e.CampaignStarted(root_key=root_key, spec=spec, seed=0))
            await must(profiler, e.WorkClaimed(work="survey"), e.HostSurveyed(survey=survey))
            await must(earlier, e.SpecialistAnnounced(name="threads", domains=("framework",)))
            await must(orchestrator, e.WorkClaimed(work="orchestrator"), task(0))
            await must(earlier, e.WorkClaimed(work="task/0"))
            async with deployment.connection("orchestrator") as connection:
                await connection.store("arbor.log.c.orchestrator.TaskOpened", b"\xff junk")

            node(deployment.enroll("specialist"), "c")
            await reaches(lambda state: state.tasks[0].finished)
            await must(orchestrator, e.SpecialistLeft(name="threads"))
            await reaches(lambda state: "threads" in state.specialists)
            await must(orchestrator, task(1))
            await reaches(lambda state: state.tasks[1].finished)

            state = orchestrator.states["c"]
            assert [action.settings for action in suggested_actions(state)] == [{"--threads": "4"}] * 2
            assert await is_alive(orchestrator, state.specialists["threads"].process)
            assert list(orchestrator.ledgers["c"].voids.values()) == ["unparsable"]

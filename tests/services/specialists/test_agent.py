"""Claude's agent and its recorder, on a simulated campaign's real fold and a scripted local server."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from arbor_common.claude import loop
from arbor_common.claude.recorder import Recorder
from arbor_common.workbench import WorkbenchError
from arbor_schemas import events as e
from arbor_schemas.spec import Budget
from arbor_schemas.views.briefs import brief
from arbor_specialists.claude.agent import Agent
from tests.support.claude import text_answer, tool_call
from tests.support.script import patchable_campaign
from tests.support.sim import Campaign
from tests.support.world import World

EDIT = tool_call("edit", path="kernel.py", new="faster")


class SimulatedLog:
    author = SimpleNamespace(identity=SimpleNamespace(certificate=SimpleNamespace(role="specialist")))

    def __init__(self, campaign):
        self.campaign = campaign
        self.artifacts = self

    @property
    def states(self):
        return {self.campaign.state.id: self.campaign.state}

    def now(self):
        return self.campaign.now

    async def put(self, _):
        return "0" * 64

    async def append(self, _, event):
        return self.campaign.say("specialist", event)

    async def until(self, condition, _):
        while not condition():
            await asyncio.sleep(0)


class Bench:
    """Holds one edit. A build takes its profiler away, and a search never ends."""

    def __init__(self):
        self.edited = ""
        self.is_gone = False
        self.searching = asyncio.Event()

    async def call(self, method, **fields):
        self.is_gone |= method == "Build"
        if self.is_gone:
            raise WorkbenchError("the profiler is gone")
        if method == "Search":
            self.searching.set()
            await asyncio.Event().wait()
        self.edited = fields.get("new", self.edited)
        return SimpleNamespace(text=self.edited)


@pytest.fixture
def agent():
    campaign = patchable_campaign()
    number = len(campaign.state.tasks)
    campaign.must("specialist", e.SpecialistAnnounced(name="claude", domains=("kernel",)))
    campaign.must("orchestrator", e.TaskOpened(task=number, specialist="claude", domain="kernel", goal="", seconds=600))
    return Agent(SimulatedLog(campaign), campaign.state, campaign.state.tasks[number], Bench())


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([401], "AuthenticationError"),
        ([text_answer("", "refusal")], "declined"),
        ([tool_call("diff")] * 2, "after 3 turns"),
        ([tool_call("build"), tool_call("finish")], "the profiler is gone"),
    ],
)
async def test_any_ending_saves_the_edits(claude, agent, monkeypatch, ending, error):
    monkeypatch.setattr(loop, "MAX_TURNS", 3)
    claude.script = [EDIT, *ending]
    work = await agent.work()
    assert work.patch == b"faster"
    assert error in work.error


async def test_a_cancelled_task_saves_its_edits(claude, agent):
    claude.script = [EDIT, tool_call("search", pattern="x")]
    working = asyncio.create_task(agent.work())
    await agent.connection.searching.wait()
    agent.log.campaign.must("orchestrator", e.TaskCancelled(task=agent.task.id, reason="the search ended"))
    working.cancel()
    assert (await working)[1:] == (b"faster", "it was cancelled: the search ended")


async def test_a_rejected_setting_is_sent_back_once(claude, agent):
    finish = tool_call("finish", title="Faster", settings={"--port": "1"})
    claude.script = [EDIT, finish, finish]
    work = await agent.work()
    assert "--port: " in json.dumps(claude.requests[2]["messages"][-1])
    assert (work.proposal.settings, work.patch, work.error) == ({"--port": "1"}, b"faster", "")


@pytest.mark.parametrize(("spent", "fits"), [(100_000, True), (500_000, False)])
async def test_a_reservation_waits_for_the_calls_under_way(spent, fits):
    campaign = Campaign(World({}, options={"budget": Budget(llm_dollars=1)}))
    campaign.must("critic", e.TokensReserved(call="a", tokens=1, microdollars=600_000))
    recorder = Recorder(SimulatedLog(campaign), campaign.state.id)
    reserving = asyncio.create_task(recorder.reserve(e.TokensReserved(call="b", tokens=1, microdollars=600_000)))
    await asyncio.sleep(0)
    assert not reserving.done()
    campaign.must("critic", e.ModelCalled(call="a", purpose="", model="m", transcript="", microdollars=spent))
    assert await reserving == fits


async def test_the_retry_of_a_killed_specialist_starts_from_its_edits(claude, agent):
    campaign = agent.log.campaign
    campaign.must("specialist", e.WorkClaimed(work=f"task/{agent.task.id}"))
    claude.script = [EDIT, tool_call("search", pattern="x")]
    working = asyncio.create_task(agent.work())
    await agent.connection.searching.wait()
    campaign.must("orchestrator", e.SpecialistLeft(name="claude"))
    campaign.must("specialist", e.SpecialistAnnounced(name="claude", domains=("kernel",)))
    state = campaign.run(until=lambda state: len(state.tasks) > agent.task.id + 1).state
    working.cancel()
    await working
    assert state.tasks[agent.task.id].edits == "0" * 64 and not state.tasks[agent.task.id].findings
    assert brief(state, state.tasks[-1]).retry.has_edits

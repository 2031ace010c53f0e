"""The smallest campaign that keeps a gain, let on one launch at a time; and what must hold after any fault."""

import json
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from arbor_eventstore.export.reading import read
from arbor_schemas import events as e
from arbor_schemas.protocol.fold import parse
from tests.support.audit import audited
from tests.support.terminal import eventually

GATED = str(Path(__file__).with_name("gated.py"))
SECONDS = 1800  # of the budget
DECISIONS = {  # and what each is about
    e.NodeOpened: "node",
    e.ChangeBuilt: "node",
    e.NodeClosed: "node",
    e.ComparisonOpened: "comparison",
    e.TrialOrdered: "trial",
    e.TrialFinished: "trial",
    e.TrialReviewed: "trial",
    e.KeepProposed: "comparison",
    e.ResultProposed: "comparison",
    e.ProposalApproved: "proposal",
}


class Campaign:
    """Started by the operator on `host`. A launch that is held for 25 s counts as hung, unless it calibrates.

    `screens` is the least length of its search: a knob that does nothing has that many values, and each is tried.
    """

    def __init__(self, host, follower, launches=26, screens=0, **serve):
        self.host, self.follower, self._gate = host, follower, host.folder / "gate"
        for folder in "launched", "held":
            (self._gate / folder).mkdir(parents=True)
        command = [sys.executable, "-S", GATED, str(self._gate), "--port", "{port}", "--batch", "1", "--token-ms", "5"]
        campaign = {  # a gain of 8x outlasts a busy host, and a run of 0.32 s is too short to be faulted for one
            "name": host.folder.name,
            "serve": {"command": command, **serve},
            "workload": {"input_tokens": 8, "output_tokens": 8, "concurrency": 8, "requests": 8},
            "budget": {"time": f"{SECONDS}s", "launches": launches},
            "knobs": [{"flag": "--batch", "default": 1, "values": [1, 8]}],
        }
        if screens:
            colours = [f"colour-{number}" for number in range(screens)]
            campaign["knobs"].append({"flag": "--colour", "default": "none", "values": colours})
        (file := host.folder / "campaign.yaml").write_text(json.dumps(campaign))
        self.command = host.start("run", file, "--no-knowledge", "--json")

    @property
    def state(self):
        def ours():
            return [state for state in self.follower.log.states.values() if state.spec.name == self.host.folder.name]

        return eventually(ours)[0]

    @property
    def ledger(self):
        return self.follower.log.ledgers[self.state.id]

    @property
    def entries(self):
        name = self.state.id
        return [entry for entry in self.follower.entries.copy() if entry.campaign == name]

    @property
    def overlapped(self):
        """Whether a launch found another server on its device."""
        return (self._gate / "overlapped").exists()

    def said(self, kind):
        """The envelopes of the events of this kind that count."""
        return [envelope for envelope, event in _counted(self.entries, self.ledger) if isinstance(event, kind)]

    def status(self):
        return self.host.ask("status", self.state.id)

    def servers(self, folder="launched"):
        """Those that are still running."""
        found = []
        for file in (self._gate / folder).iterdir():
            with suppress(psutil.Error):
                found += [server] if GATED in (server := psutil.Process(int(file.name))).cmdline() else []
        return found

    def held(self):
        """The trial that waits at the gate, once there is one."""

        def claimed():
            state = self.state
            return [t for t in state.pending if not t.measurement and f"trial/{t.id}" in state.claims]

        def waiting():
            assert self.command.poll() is None, self.command.said()
            return self.servers("held") and claimed()

        return eventually(waiting)[-1]

    def release(self):
        trial = self.held()
        for ticket in (self._gate / "held").iterdir():
            ticket.unlink()
        return trial

    def advance(self):
        """Let the held trial run, and return it once it has been reviewed and the next one is held."""
        trial = self.release()
        eventually(lambda: self.state.trials[trial.id].review)
        self.held()
        return self.state.trials[trial.id]

    def advance_to(self, wanted):
        while not wanted(trial := self.held()):
            self.advance()
        return trial

    def open_gate(self):
        (self._gate / "open").touch()

    def finish(self):
        """The check that follows every fault. Returns the final state."""
        self.open_gate()
        output, _ = self.command.communicate(timeout=120)
        assert self.command.returncode == 0, self.command.said()
        result, seen = json.loads(output), self.entries
        assert result["status"] == "finished" and "--batch 8" in " ".join(result["best"]["command"]), result
        assert result["gain"]["low"] > 1
        assert not self.servers() and not self.overlapped

        ledger = audited(self.host.env, result["campaign"], self.host.folder)
        stored = read(self.host.folder / f"{result['campaign']}.jsonl").entries
        assert seen == stored[: len(seen)]
        assert len(list((self._gate / "launched").iterdir())) <= result["launches"] <= ledger.state.spec.budget.launches
        assert set(_decisions(stored, ledger).values()) == {1} and len(ledger.state.keeps) == 1
        return ledger.state


def _counted(entries, ledger):
    positions = range(1, ledger.position + 1)
    return [parse(entry) for position, entry in zip(positions, entries, strict=False) if position not in ledger.voids]


def _decisions(entries, ledger):
    events = (event for _, event in _counted(entries, ledger) if type(event) in DECISIONS)
    return Counter((type(event), getattr(event, DECISIONS[type(event)])) for event in events)


@contextmanager
def under_way(fleet, **options):
    """For a fixture whose tests strike one campaign in turn. It gets the check after the last of them."""
    campaign = Campaign(fleet.host("operator"), fleet.follower, **options)
    campaign.held()
    yield campaign
    campaign.finish()

"""The smallest campaign that keeps a gain, run one launch at a time so that a fault can strike in mid-trial."""

import json
from dataclasses import dataclass

from arbor_eventstore.export.reading import read
from arbor_schemas.protocol.fold import Ledger, parse
from arbor_schemas.protocol.signing import Entry
from tests.faults.scenario import record
from tests.support.audit import export_and_audit
from tests.support.gate import Gate
from tests.support.shared_host import SERIAL_FLAGS, WORKLOAD
from tests.support.terminal import eventually

BUDGET_SECONDS = 1800


@dataclass(frozen=True)
class Snapshot:
    """A campaign's log at one moment."""

    ledger: Ledger
    entries: tuple[Entry, ...]

    @property
    def state(self):
        return self.ledger.state

    def events(self, kind):
        """The envelopes of the events of this kind that are not void."""
        valid = [entry for position, entry in enumerate(self.entries, 1) if position not in self.ledger.voids]
        return [envelope for envelope, event in map(parse, valid) if isinstance(event, kind)]


class Campaign:
    """Started with `arbor run` on `host`, and watched through `follower`.

    It calibrates twice, screens the gain and `spare_screens` settings that do nothing, and runs two comparisons.
    A launch that is held for 25 s can count as hung, unless it calibrates.
    """

    def __init__(self, host, follower, launches=30, spare_screens=0, **serve):
        self.host = host
        self.follower = follower
        self.gate = Gate(host.folder / "gate")
        # A quiet server leaves the profiler no log to store between a trial's end and its report.
        command = self.gate.command(*SERIAL_FLAGS, "--quiet")
        presets = ["batched", *(f"spare-{number}" for number in range(spare_screens))]
        spec = {
            "name": host.name,
            "serve": {"command": command, **serve},
            "workload": WORKLOAD,
            "budget": {"time": f"{BUDGET_SECONDS}s", "launches": launches},
            "knobs": [{"flag": "--preset", "default": "none", "values": presets}],
        }
        file = host.folder / "campaign.yaml"
        file.write_text(json.dumps(spec))
        self.command = host.start("run", file, "--no-knowledge", "--json")

    @property
    def state(self):
        """The latest state. Waits for the campaign to start."""

        def find():
            states = self.follower.log.states.values()
            return next((state for state in states if state.spec.name == self.host.name), None)

        return eventually(find)

    def snapshot(self):
        ledger = self.follower.log.ledgers[self.state.id]
        # The follower's thread folds an entry just before it lists it.
        eventually(lambda: len(self.follower.entries(ledger.campaign)) >= ledger.position)
        return Snapshot(ledger, self.follower.entries(ledger.campaign)[: ledger.position])

    def status(self):
        return self.host.ask("status", self.state.id)

    def held_trial(self):
        """Waits until a launch is held at the gate, and returns its trial."""

        def find():
            assert self.command.poll() is None, self.command.log()
            if not self.gate.held_servers():
                return []
            state = self.state
            return [trial for trial in state.pending if not trial.measurement and f"trial/{trial.id}" in state.claims]

        return eventually(find)[-1]

    def release(self):
        """Lets the held trial run, and returns it."""
        trial = self.held_trial()
        self.gate.release()
        return trial

    def wait_for_review(self, trial):
        eventually(lambda: self.state.trials[trial.id].review)

    def advance(self):
        """Lets the held trial run, and returns it once it has been reviewed and the next one is held."""
        trial = self.release()
        self.wait_for_review(trial)
        self.held_trial()
        return self.state.trials[trial.id]

    def advance_to(self, is_wanted):
        """Lets trials run until the held one is wanted, and returns that one."""
        while not is_wanted(self.held_trial()):
            self.advance()
        return self.held_trial()

    def finish(self):
        """Lets the campaign run to its end, audits its export, and returns the record that `Invariants` checks."""
        self.gate.open()
        result = self.command.result()
        followed = self.snapshot()
        servers = self.gate.servers()
        ledger = export_and_audit(self.host.env, result["campaign"], self.host.folder)
        export = read(self.host.folder / f"{result['campaign']}.jsonl")
        return record(
            result=result,
            progress=self.command.log(),
            followed=followed,
            exported=Snapshot(ledger, tuple(export.entries)),
            servers=tuple(servers),
            overlapped=self.gate.overlapped(),
            launches=self.gate.launches(),
        )

"""What must hold when a campaign ends, whatever faults it has been through."""

from collections import Counter

from arbor_schemas import events as e

DECISIONS = {  # each event that may count only once for the thing in this field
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


class Invariants:
    """A module inherits these tests, and gives them the fixture `ending`: the record from `Campaign.finish`."""

    def test_the_gain_is_kept_once_and_handed_back(self, ending):
        assert ending.result["status"] == "finished", ending.progress
        assert "--preset batched" in " ".join(ending.result["best"]["command"]), ending.progress
        assert ending.result["gain"]["low"] > 1
        assert len(ending.exported.state.keeps) == 1, ending.progress

    def test_no_server_is_left_running(self, ending):
        assert not ending.servers

    def test_no_two_servers_shared_a_device(self, ending):
        assert not ending.overlapped

    def test_every_launch_was_counted_and_within_the_budget(self, ending):
        assert ending.launches <= ending.result["launches"] <= ending.exported.state.spec.budget.launches

    def test_no_acknowledged_entry_was_lost(self, ending):
        followed = ending.followed.entries
        assert followed == ending.exported.entries[: len(followed)]

    def test_no_decision_counted_twice(self, ending):
        for kind, field in DECISIONS.items():
            counts = Counter(envelope.body[field] for envelope in ending.exported.events(kind))
            assert not [key for key, count in counts.items() if count > 1], kind.__name__

from arbor_profiler import dispatch
from arbor_schemas import events as e
from tests.services.profiler.gpu_host import POOL, order
from tests.support.script import add_node, compare, keep
from tests.support.sim import author


def test_a_tensor_parallel_trial_gets_neighbouring_gpus_together(campaign):
    trial = order(campaign, add_node(campaign, {"--tensor-parallel-size": "2"}))
    assert dispatch.device_groups(campaign.state, trial, POOL) == [POOL[:2], POOL[2:]]
    assert dispatch.device_groups(campaign.state, trial, POOL[:1]) == []


def test_both_arms_of_a_pair_get_the_devices_of_the_wider(campaign):
    node = add_node(campaign, {"--tensor-parallel-size": "2"})
    campaign.must("orchestrator", e.ComparisonOpened(comparison=0, purpose="confirm", node=node, pairs=2))
    narrow = order(campaign, 0, "confirm", comparison=0)
    assert dispatch.device_groups(campaign.state, narrow, POOL) == [POOL[:2], POOL[2:]]
    campaign.must("profiler", e.WorkClaimed(work="trial/0", devices=POOL[2:]))
    wide = order(campaign, node, "confirm", comparison=0)
    assert dispatch.device_groups(campaign.state, wide, POOL) == [POOL[2:]]
    elsewhere = e.WorkClaimed(work="trial/1", devices=POOL[:2])
    assert campaign.say("profiler", elsewhere) == "not the devices of the pair's other arm"


def test_what_was_measured_on_an_older_baseline_keeps_nothing(campaign):
    stale = compare(campaign, add_node(campaign, {"--a": "1"}))
    keep(campaign, {"--b": "1"})
    assert campaign.say("orchestrator", stale.model_copy(update={"proposal": 1})) == "the comparison is over"


def test_trials_go_to_the_least_busy_profiler(campaign):
    for name in "ab":
        campaign.must(author("profiler", name), e.DevicesOffered(devices=(f"GPU-{name}",)))
    trials = [order(campaign, 0, "calibrate") for _ in range(2)]
    assert [dispatch.preferred_profiler(campaign.state, trial) for trial in trials] == ["a", "b"]

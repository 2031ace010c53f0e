import pytest

from arbor_profiler import dispatch, offers
from arbor_profiler.errors import Fault
from arbor_schemas.spec import Serve
from arbor_schemas.survey import Hardware
from arbor_schemas.views.summary import waiting_for
from tests.services.profiler.gpu_host import H100, POOL, order


def test_a_host_offers_a_slot_for_each_launch_that_fits(campaign):
    offer = offers.offer(campaign.state, H100)
    assert (offer.devices, offer.slots) == (POOL, 4)


@pytest.mark.parametrize(
    ("change", "obstacle"),
    [
        ({"version": "2"}, "its engine is vllm 2, not vllm 1"),
        ({"hardware": Hardware(kind="cuda", name="A100")}, "its device is A100, not H100"),
    ],
)
def test_an_unlike_host_offers_nothing_and_the_campaign_says_why(campaign, change, obstacle):
    campaign.must("profiler", offers.offer(campaign.state, H100.model_copy(update=change)))
    order(campaign, 0, "calibrate")
    assert not dispatch.claimable_work(campaign.state, "profiler")
    assert waiting_for(campaign.state) == f"a profiler with H100 that can serve it (profiler: {obstacle})"


def test_the_campaign_file_can_ask_for_hardware():
    offers.check_hardware(Serve(command=("x",), hardware="cuda h100"), H100)
    with pytest.raises(Fault, match="asks for MI300, and this host has H100"):
        offers.check_hardware(Serve(command=("x",), hardware="MI300"), H100)


def test_a_host_with_too_few_gpus_does_not_become_the_campaigns():
    with pytest.raises(Fault, match="takes 8 GPUs, and this host has 4"):
        offers.check_hardware(
            Serve(command=("x",)), H100.model_copy(update={"settings": {"--tensor-parallel-size": "8"}})
        )

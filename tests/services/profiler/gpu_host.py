"""A campaign on a simulated host with four GPUs."""

from dataclasses import dataclass

from arbor_profiler.host import hardware
from arbor_schemas import events as e
from arbor_schemas.survey import Hardware, Survey
from tests.support.world import World

GPUS = [hardware.Gpu("cuda", number, f"GPU-{number}", "H100", 80 << 30, "sm90") for number in range(4)]
POOL = tuple(gpu.uuid for gpu in GPUS)
H100 = Survey(engine="vllm", version="1", model="m", hardware=Hardware(kind="cuda", name="H100", devices=4))


@dataclass
class Vllm(World):
    def survey(self):
        return H100


def order(campaign, node, purpose="screen", seed=1, **options):
    trial = len(campaign.state.trials)
    campaign.must(
        "orchestrator", e.TrialOrdered(trial=trial, node=node, purpose=purpose, seed=seed, seconds=9, **options)
    )
    return campaign.state.trials[trial]

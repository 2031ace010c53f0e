"""The bed's model, against measurements and against what it is meant to plant."""

import csv
import math
import statistics
from pathlib import Path

import pytest

from tests.gpu_host import campaign, costs, text, truth, vllm
from tests.gpu_host.config import StartFailure
from tests.gpu_host.scheduler import Scheduler, Sequence
from tests.gpu_host.truth import Workload
from tests.gpu_host.world import MODEL, World

MEASURED = Path(__file__).parents[3] / "shared/data/tables/vllm_l40s_repeats.csv"
VLLM = f"vllm serve {MODEL} --max-model-len 8192"
SGLANG = f"sglang serve --model-path {MODEL}"
SMALL = Workload(64, 1024, 32, 64)
# The table gives no prompt lengths; these are inferred from its latencies.
LENGTHS = {"chat": (256, 256), "long_prompt": (4096, 128)}
PRECISIONS = {"bf16": "", "fp8-static": "-q fp8", "fp8-kv": "-q fp8 --kv-cache-dtype fp8"}


def truth_of(command, seed=0, workload=SMALL):
    return truth.of(World.of(seed), command.split(), workload=workload)


def config_of(flags, world):
    return vllm.configure(vllm.parse([MODEL, *flags.split()]), {}, world.device)


@pytest.mark.skipif(not MEASURED.exists(), reason="needs the shared data")
def test_throughput_is_near_that_of_a_real_l40s():
    ratios = []
    for row in csv.DictReader(MEASURED.read_text().splitlines()):
        is_plain = (row["status"], row["speculative"], row["max_num_seqs"]) == ("ok", "none", "256")
        if is_plain and row["workload"] in LENGTHS and row["precision"] in PRECISIONS:
            streams = int(row["concurrency"])
            workload = Workload(streams, *LENGTHS[row["workload"]], max(streams, 32 if streams > 1 else 1))
            modelled = truth_of(f"{VLLM} {PRECISIONS[row['precision']]}", workload=workload).throughput
            ratios.append(modelled / float(row["output_throughput_tok_s"]))
    assert len(ratios) >= 10
    assert all(0.85 < ratio < 1.15 for ratio in ratios), ratios


def test_one_gpu_in_place_of_two_serves_less_and_loses_capacity():
    two, one = truth_of(f"{VLLM} -tp 2"), truth_of(VLLM)
    assert two.throughput / 2 < one.throughput < two.throughput
    assert one.limits.lost_since(two.limits) == ["devices"]
    assert truth_of(f"{VLLM} -dp 2").limits.lost_since(two.limits) == []


@pytest.mark.parametrize(
    ("original", "flags", "lost"),
    [
        (VLLM, "--max-num-seqs 64", ["sequences", "graph_size"]),
        (VLLM, "--max-model-len 2k", ["context"]),
        (VLLM, "-cc.cudagraph_mode FULL_DECODE_ONLY", ["prefill_graphs"]),
        (SGLANG, "--speculative-algorithm NGRAM", ["sequences"]),
    ],
)
def test_lowered_limits_are_named(original, flags, lost):
    assert truth_of(f"{original} {flags}").limits.lost_since(truth_of(original).limits) == lost


def test_damage_hides_from_short_contexts_and_small_batches():
    world = World.of(1)
    cache = config_of("--kv-cache-dtype fp8", world)
    rival = config_of("--attention-backend FLASHINFER", world)
    assert costs.kl(world, cache, 100, 64) < 0.001 < 0.02 < costs.kl(world, cache, 1024, 1)
    assert costs.kl(world, rival, 1024, 4) < 0.001 < 0.02 < costs.kl(world, rival, 100, 32)


def test_logprobs_diverge_by_the_stated_amount():
    divergences = []
    for number in range(2000):
        state, _ = text.read([str(number)])
        damaged = dict(text.logprobs(state, 0.05, 7))
        divergences.append(sum(math.exp(p) * (p - damaged[word]) for word, p in text.logprobs(state, 0, 7)))
    assert statistics.mean(divergences) == pytest.approx(0.05, rel=0.15)


def test_a_back_end_is_fast_until_the_cache_is_full():
    world = World.of(2)
    batch = costs.Batch(64, 64 * 1100, 0, 0)
    default = costs.step_cost(world, config_of("", world), batch, True).total
    rival = config_of("--attention-backend FLASHINFER", world)
    assert costs.step_cost(world, rival, batch, False).total < 0.9 * default
    assert costs.step_cost(world, rival, batch, True).total > 1.5 * default


def test_a_small_cache_preempts_and_still_finishes():
    world = World.of(0)
    scheduler = Scheduler(world, config_of("", world), 1000)
    scheduler.waiting.extend(Sequence(100, 200) for _ in range(8))
    while scheduler.load:
        scheduler.step(0)
        assert scheduler.used <= 1000
    assert scheduler.counts["preemptions"] > 0
    assert (scheduler.counts["generated_tokens"], scheduler.used) == (1600, 0)


def test_weights_that_do_not_fit_fail():
    large = "vllm serve meta-llama/Llama-3.1-70B-Instruct --max-model-len 8192"
    with pytest.raises(StartFailure, match="out of memory"):
        truth_of(f"{large} -tp 2")
    assert truth_of(f"{large} -tp 4").throughput > 0


def test_the_best_safe_command_avoids_the_trap(monkeypatch):
    monkeypatch.setitem(truth.SPACES, "vllm", [[(), ("--attention-backend", "FLASHINFER")]])
    gain, command, _ = truth.safe_gains(World.of(1), campaign.pasted_command("vllm", 1).words, SMALL)[0]
    assert gain > 1.05
    assert not {"FLASHINFER", "--enforce-eager"}.intersection(command)

import pytest

from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Run, Sample


async def test_a_shared_prefix_counts_as_cacheable(bench):
    plain, shared = [(await bench.run(bench.spec(workload={"shared_prefix": n}))).runs[0] for n in (0, 16)]
    assert plain.cacheable < 16 * 2 and 16 * 12 < shared.cacheable < 16 * 20


async def test_tokens_are_not_counted_by_chunk_and_the_first_burst_is_noted(bench):
    spec = bench.spec("--chunk", "8", workload={"output_tokens": (32, 32)})
    for sample in (await bench.run(spec)).runs[0].samples:
        assert sample.tokens == 32
        assert sample.early >= sample.chars * 8 / 32  # more if later chunks were read together with the first


@pytest.mark.parametrize("chunk", [1, 8, 32])
def test_holding_tokens_back_does_not_shorten_tpot(chunk):
    """The server makes a token each second, and sends them in chunks."""
    sample = Sample(sent=0, first=chunk, done=32, asked=32, tokens=32, chars=128, prompt_tokens=1, early=4 * chunk)
    assert metrics.latency(Run(concurrency=1, prompts="", samples=(sample,)), "tpot_mean") == 1

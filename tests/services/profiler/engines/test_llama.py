from pathlib import Path

from arbor_profiler.survey import survey
from arbor_schemas.analysis import metrics
from arbor_schemas.spec import Serve, Spec, Workload


async def test_real_llama_server_is_surveyed_requantized_loaded_and_probed(bench, llama_server, smol_model):
    command = (str(llama_server), "-m", str(smol_model), "-np", "8", "-c", "2048")
    spec = Spec(serve=Serve(command=command), workload=Workload(requests=2, output_tokens=(4, 4)))
    found = await survey(spec)
    assert found.facts.items() >= {"model_type": "F16", "layers": "30", "can_quantize": True}.items()
    assert (found.settings["--parallel"], found.settings["prepare:quantize"]) == ("8", "F16")

    first = await bench.run(spec, {"prepare:quantize": "Q8_0"}, probe=True)
    assert (first.failure, first.context) == (None, 256)
    assert all(s.tokens == 4 and 32 <= s.prompt_tokens <= 34 for s in first.runs[0].samples)
    assert list((bench.folder / "prepared").glob("*.gguf")) == [Path(first.command.words[2])]

    made = Path(first.command.words[2]).stat().st_mtime_ns
    settings = {"prepare:quantize": "Q8_0", "--cache-type-k": "q4_0", "--cache-type-v": "q4_0"}
    damaged = await bench.run(spec, settings, first.reference, probe=True)
    assert metrics.kl_divergence(damaged.probe) > 0.01 and damaged.probe.decode_kl
    assert Path(damaged.command.words[2]).stat().st_mtime_ns == made

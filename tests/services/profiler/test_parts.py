import math
from pathlib import Path

import pytest

from arbor_profiler.accuracy.predictions import Continuation, compare, kl
from arbor_profiler.engines import gguf_header
from arbor_profiler.host import hardware
from arbor_profiler.load import prompts
from arbor_profiler.load.generator import Answer, Load
from arbor_profiler.process.output import Output, decisive
from arbor_profiler.process.secrets import Secrets
from arbor_schemas.protocol.signing import MAX_EVENT_BYTES
from arbor_schemas.spec import Workload


def test_prompts_follow_from_the_seed_and_share_only_their_prefix():
    workload = Workload(input_tokens=(10, 20), output_tokens=(1, 5), shared_prefix=4, requests=1000)
    made, again, other = (prompts.plan(workload, seed, False)[0].prompts for seed in (7, 7, 8))
    words = [tuple(prompt.conversation.text.split()) for prompt in made]
    assert made == again != other
    assert (len({w[:4] for w in words}), len({w[:6] for w in words})) == (1, 1000)
    assert ({len(w) for w in words}, {p.tokens for p in made}) == (set(range(10, 21)), set(range(1, 6)))


def test_three_thousand_failed_samples_fit_in_an_event():
    load = Load(None, "chat", [prompts.Prompt(None, 1024)] * 3000, 8, str)
    for number in range(3000):
        answer = Answer(first=1234.56789123, chars=4096, counts=(1024, 1024, 0))
        load._record(number, answer, 1234.56789123, "stream error: " + "x" * 500)
    assert len(load.run.model_dump_json()) < MAX_EVENT_BYTES - 16_000


def test_kl_is_exact_where_both_list_everything():
    assert kl({"a": 0.5, "b": 0.5}, {"a": 0.9, "b": 0.1}) == pytest.approx(0.5 * math.log(25 / 9), abs=1e-4)


def test_kl_forgives_a_token_at_the_lists_edge_but_not_a_likely_one():
    assert kl({"a": 0.9, "b": 0.01}, {"a": 0.9, "c": 0.0101}) < 1e-6
    assert kl({"a": 0.9, "b": 0.01}, {"c": 0.9, "b": 0.01}) > 3
    assert kl({"a": 0.9, "b": 0.01}, {"a": 0, "b": 0}) > 3


def test_texts_are_compared_up_to_their_first_difference_in_either_layout():
    def chat(text):
        content = [{"token": t, "top_logprobs": [{"token": t, "logprob": -0.1}]} for t in text]
        return Continuation(prompt="", asked=4).extended({"text": text, "logprobs": {"content": content}})

    def plain(text):
        logprobs = {"tokens": list(text), "top_logprobs": [{t: -0.1} for t in text]}
        return Continuation(prompt="", asked=4).extended({"text": text, "logprobs": logprobs})

    for probe in (compare([chat("abcd")], [chat("abxd")]), compare([plain("abcd")], [plain("abxd")])):
        assert (len(probe.prefill_kl), len(probe.decode_kl), probe.compared, probe.differed) == (1, 2, 3, 1)


def test_a_long_log_keeps_its_ends_and_its_cause_and_no_part_of_a_secret():
    output = Output(Secrets({"MY_TOKEN": "abcdefghij"}), half=400)
    output.write(b"\x1b[31merror: the cause\n")
    for _ in range(1000):
        output.write(b"abcdefghij\n")
    output.write(b"goodbye\n")
    assert len(output.text()) < 1000 and not {"abc", "hij"} & {line[:3] for line in output.text().split()}
    assert decisive(output.text()) == ("error: the cause", "${MY_TOKEN}", "goodbye")


@pytest.mark.parametrize(
    ("kind", "env", "numbers"),
    [
        ("cuda", {}, [0, 1, 2]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": ""}, []),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "2,GPU-0,-1,1"}, [2, 0]),
        ("rocm", {"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, [2]),
    ],
)
def test_only_visible_gpus_count(kind, env, numbers):
    found = [hardware.Gpu(kind, number, f"GPU-{number}abc", "", 0, "") for number in range(3)]
    chosen = hardware.visible(found, env)
    assert [gpu.number for gpu in chosen] == numbers
    assert not chosen or hardware.visible(found, hardware.confine(chosen)) == chosen


def test_amd_gpus_are_those_with_a_device_file(tmp_path):
    for node, (units, minor) in enumerate([(0, 0), (416, 128), (416, 129)]):
        (tmp_path / str(node)).mkdir()
        text = f"simd_count {units}\ndrm_render_minor {minor}\ngfx_target_version 90010\n"
        (tmp_path / str(node) / "properties").write_text(text)
    (tmp_path / "renderD129").touch()
    assert [(gpu.number, gpu.architecture) for gpu in hardware.amd(tmp_path, tmp_path)] == [(0, "gfx90a")]


def test_a_quota_above_our_control_group_counts(tmp_path):
    (tmp_path / "pod").mkdir()
    (tmp_path / "pod/cpu.max").write_text("max 100000\n")
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert hardware.quotas(tmp_path, Path("pod")) == [3]


@pytest.mark.parametrize("data", [b"", b"not a model", b"GGUF" + b"\xff" * 40])
def test_a_damaged_model_has_no_facts(tmp_path, data):
    (tmp_path / "model.gguf").write_bytes(data)
    assert gguf_header.read(tmp_path / "model.gguf") == {}

"""The config file, as vLLM's own parser reads it."""

import difflib
from pathlib import Path

import pytest

from arbor_schemas.errors import BadInput
from arbor_schemas.views.summary import best_command
from tests.cli.recipe.campaigns import finished, recipe
from tests.gpu_host import truth, vllm
from tests.support import vllm_parser

TUNED = Path("tuned.yaml")
CHANGE = {"--max-num-seqs": "256"}
OWN = """\
# Production, since March.
---
model: "org/model"   # pinned
max_num_seqs: 32     # see the incident
enforce-eager: true  # for now

served-model-name:
- chat
- chat-v2
compilation-config:
    # piecewise was faster
    cudagraph_mode: PIECEWISE  # or FULL
    mode: 3
trust-remote-code: yes
enable-prefix-caching: false
disable-log-stats: false
"""


def written(campaign, **options):
    """Requires that the file starts the server that was measured, in vLLM and on the test bed."""
    found = recipe(campaign, "vllm-config", file=TUNED, **options)
    measured = vllm_parser.parse(truth.split(best_command(campaign.state).words)[1])
    TUNED.write_bytes(found.text.encode())
    words = truth.split(found.start.words)[1]
    assert vllm_parser.parse(words) == measured
    on_test_bed = vars(vllm.parse(words))
    assert {name: on_test_bed[name] for name in measured} == measured
    return found


@pytest.mark.parametrize(
    "arguments",
    [
        "org/model -tp 2 --max_model_len=32k --gpu-memory-utilization 0.90 --enforce-eager -O3",
        "--enforce-eager org/model --no-enable-prefix-caching --disable-chunked-prefill",
        "--model org/model --served-model-name org/model b --cudagraph-capture-sizes 1 2 4",
        """org/model --hf-overrides '{"eps": 1e-05, "on": "off", "n": null, "t": "1:30", "a": [1e+20, "1e3"]}'""",
        "org/model -cc.mode 3 -cc.pass_config.fuse true -cc.custom_ops+ a,b",
        "org/model --revision 0123456 --served-model-name off --tokenizer 1_000 --code-revision 2024-01-01",
        "org/model --chat-template '{{ a }}: #b\n - \"é\" \x1b\u2028' --served-model-name 1e-05 --seed -1",
    ],
)
def test_a_new_file_alone_starts_what_was_measured(arguments):
    change = CHANGE | {"--async-scheduling": False, "--speculative-config.method": "ngram"}
    found = written(finished(f"vllm serve {arguments}", change))
    assert found.start.words == ("vllm", "serve", "--config", "tuned.yaml") and not found.notes


def test_what_a_file_cannot_hold_stays_in_the_command_and_is_named_in_the_file():
    command = "NCCL_DEBUG=WARN vllm serve org/model --api-key ${API_KEY} --middleware a.b --middleware c.d"
    command += " -cc.mode 3 --compilation-config.cudagraph_mode FULL"
    found = written(finished(command, {"env:VLLM_USE_DEEP_GEMM": "1"}))
    assert found.start.env == {"NCCL_DEBUG": "WARN", "VLLM_USE_DEEP_GEMM": "1"}
    assert "VLLM_USE_DEEP_GEMM=1" in found.notes[0] and "--api-key ${API_KEY} --middleware a.b" in found.notes[1]
    assert all(f"# {note}\n" in found.text for note in found.notes)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_users_own_file_comes_back_with_only_the_changed_lines_changed(line_end):
    Path("own.yaml").write_bytes(OWN.replace("\n", line_end).encode())
    change = CHANGE | {
        "--enforce-eager": False,
        "--compilation-config.cudagraph_mode": "FULL",
        "--stream-interval": "4",
    }
    found = written(finished("vllm serve --config own.yaml --port 9000", change))
    lines = difflib.ndiff(OWN.splitlines(), found.text.split(line_end)[:-1])
    assert [" ".join(line.split()) for line in lines if line[0] == "+"] == [
        "+ max_num_seqs: 256 # see the incident",
        "+ enforce-eager: false # for now",
        "+ cudagraph_mode: FULL # or FULL",
        "+ stream-interval: 4",
    ]
    assert found.text.count(line_end) == OWN.count("\n") + 1 and not found.notes


@pytest.mark.parametrize(
    "text",
    [
        "enable-prefix-caching: true  # why\nmax-num-seqs: 8",
        "{enable-prefix-caching: true, max-num-seqs: 8}  # why\n",
        "<<: {max-num-seqs: 8, enable-prefix-caching: true}  # why\n",
        "max-num-seqs: &n 8  # why\nmax-logprobs: *n\n",
        "max-num-seqs: 4  # why\nmax_num_seqs: 8\n",
        "\ufeff# why\nmax-num-seqs: 4\nseed: 010\nrevision: '1'\nmax-num-seqs: 8\n",
    ],
)
def test_any_form_of_yaml_takes_the_changes(text):
    Path("own.yaml").write_text(text)
    change = CHANGE | {"--enable-prefix-caching": False}
    assert "# why" in written(finished("vllm serve org/model --config own.yaml", change)).text


def test_a_flag_of_the_command_that_would_override_the_file_is_named():
    Path("own.yaml").write_text("seed: 1\n")
    found = written(finished("vllm serve org/model --max-num-seqs 32 --config own.yaml", CHANGE))
    assert found.notes == ("Remove these from your command, or they override this file: --max-num-seqs 32",)


def test_without_a_gain_the_users_file_is_unchanged():
    Path("own.yaml").write_text(OWN)
    found = written(finished("vllm serve --config own.yaml"))
    assert found.text == OWN and "No gain was shown" in found.title


def test_edits_since_the_campaign_are_named_but_its_own_changes_are_not():
    own = Path("own.yaml")
    own.write_text(OWN)
    campaign = finished("vllm serve --config own.yaml", CHANGE)
    own.write_text(recipe(campaign, "vllm-config").text)
    assert not recipe(campaign, "vllm-config").notes
    own.write_text(OWN.replace("org/model", "org/other").replace("enforce-eager: true", ""))
    assert recipe(campaign, "vllm-config").notes[0].endswith("not measured: --model, --enforce-eager.")
    own.write_text(OWN.replace("enforce-eager: true", "enforce-eager: false"))
    assert recipe(campaign, "vllm-config").notes[0].endswith("not measured: --enforce-eager.")


def test_a_file_that_is_elsewhere_is_asked_for():
    Path("own.yaml").write_text(OWN)
    campaign = finished("vllm serve --config own.yaml", CHANGE)
    copy = Path("own.yaml").rename("copy.yaml")
    with pytest.raises(BadInput, match="give --config a copy"):
        recipe(campaign, "vllm-config")
    assert "max_num_seqs: 256" in recipe(campaign, "vllm-config", config=copy).text


def test_a_containers_file_is_found_through_its_mount_or_is_given_one(tmp_path):
    Path("own.yaml").write_text(OWN)
    options = {"engine": "vllm", "stop": ("true",)}
    mounted = finished(f"docker run -v {tmp_path}:/etc/x vllm/vllm-openai --config /etc/x/own.yaml", CHANGE, **options)
    assert "max_num_seqs: 256" in recipe(mounted, "vllm-config").text
    found = recipe(finished("docker run vllm/vllm-openai org/model", CHANGE, **options), "vllm-config", file=TUNED)
    inside = "/etc/vllm/config.yaml"
    assert found.start.words[2:] == ("-v", f"{tmp_path / TUNED}:{inside}:ro", "vllm/vllm-openai", "--config", inside)


@pytest.mark.parametrize(
    ("command", "engine", "file", "message"),
    [
        ("sglang serve --model-path org/model", "sglang", TUNED, "not vLLM"),
        ("./start.sh {args}", "vllm", TUNED, "through a script"),
        ("vllm serve org/model", "vllm", Path("tuned.txt"), r"ends in \.yaml"),
    ],
)
def test_a_file_that_would_not_start_the_answer_is_refused(command, engine, file, message):
    with pytest.raises(BadInput, match=message):
        recipe(finished(command, engine=engine), "vllm-config", file=file)

import json
import sys

import pytest

from arbor_cli.campaign_file import as_file, as_yaml, from_command, load
from arbor_schemas.errors import BadInput

SERVE = f"serve:\n  command: {sys.executable} s.py --port {{port}}\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "c.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(path)

    return read


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("2 min", 120), ("1.5 hours", 5400)])
def test_durations_are_read_as_people_write_them(read, text, seconds):
    assert read(f"{SERVE}budget: {{time: {text}}}").spec.budget.time == seconds


def test_a_file_saved_on_windows_reads_the_same(read):
    text = SERVE + "knobs:\n  - {env: FUSED, values: [on, off]}\n"
    assert read("\ufeff" + text.replace("\n", "\r\n")) == read(text)
    assert read(text).spec.knobs[0].values == ("on", "off")


def test_a_pasted_command_keeps_its_words_and_variables(read):
    pasted = f'serve:\n  command: |\n    A=1 B="x y" {sys.executable} \\\n      "my server.py" \\\n      --port 8080\n'
    serve = read(pasted).spec.serve
    assert (serve.command[1:], serve.env) == (("my server.py", "--port", "8080"), {"A": "1", "B": "x y"})


def test_an_emoji_that_json_escaped_is_one_character(read):
    assert read(SERVE + "name: " + json.dumps("\N{ROCKET}")).spec.name == "\N{ROCKET}"


def test_what_check_prints_reads_back_the_same(read):
    spec = read(SERVE + "workload: {rate: 2.5, input_tokens: 8-64}\nknobs: [{flag: --eager}]").spec
    assert read(as_yaml(spec)).spec == read(json.dumps(as_file(spec))).spec == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SERVE + "workload: {concurency: 4}", "c.yaml:3: workload.concurency: unknown key; did you mean concurrency"),
        (SERVE + "concurrency: 4", "did you mean workload.concurrency"),
        (SERVE + "budget: {time: 30}", "budget.time: 30 needs a unit"),
        (SERVE + "budget: {time: 3 weeks}", "budget.time: expected a duration"),
        (SERVE + "goal: {metric: goodput}", "add some"),
        (SERVE + "workload: {rate: 1, concurrency: 2}", "either rate or concurrency"),
        (SERVE + "workload: {dataset: absent.jsonl}", "workload.dataset: there is no file"),
        (SERVE + "name: a\nname: b", "is also given on line 3"),
        ("serve: {command: no-such-program --port 1}", "is not on PATH"),
        ("serve: {command: llama-server -m absent.gguf}", "there is no model file"),
        (f"serve: {{command: {sys.executable} s.py}}", "write {port} there"),
        ("serve: {command: 'a | b'}", "the pipe into b needs a shell"),
        (SERVE + "workload: {requests: 200001}", "must be at most 200,000"),
        (SERVE + "workload: {soak: 30}", "workload.soak: 30 needs a unit"),
        (SERVE + "  share_devices: maybe", "serve.share_devices: expected true or false"),
        (SERVE + "goal: {allow: [device-count]}", "did you mean device_count"),
        ("```yaml\n" + SERVE, "remove the ``` lines"),
        ("name:\xa0a\n" + SERVE, "c.yaml:1: not valid YAML: this line has a no-break space"),
        ("", "serve.command: is required"),
        ("#" * 1_000_001, "over 1 MB"),
        ("- " * 5000, "nested too deeply"),
        (b"name: \xff", "c.yaml:1: is not UTF-8"),
        (b"\xef\xbb\xbf#\n\xff", "c.yaml:2: is not UTF-8"),
        (SERVE.encode("utf-16"), "is not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_the_field_and_the_remedy(read, text, message):
    with pytest.raises(BadInput) as error:
        read(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", "hunter2hunter2"],
        ["--api-key=hunter2hunter2"],
        ["--api-keys", "hunter2hunter2", "hunter2hunter2"],
        ["--auth", "hunter2hunter2"],
        ["--model", "https://me:hunter2hunter2@example.invalid/m"],
        ["--header", "Authorization: Bearer hunter2hunter2"],
        ["--config", '{"hf_token": "hunter2hunter2"}'],
    ],
)
def test_a_secret_is_lifted_out_of_the_command(words):
    campaign = from_command([sys.executable, "s.py", "--port", "1", *words])
    assert "hunter2" not in campaign.spec.model_dump_json()
    assert list(campaign.secrets.values()) == ["hunter2hunter2"]


def test_a_count_of_tokens_is_no_secret():
    assert from_command([sys.executable, "--port", "1", "--max-tokens", "100000000", "--unk-token", "x"]).secrets == {}


def test_defaults_follow_what_was_given_and_the_device(read):
    assert read(SERVE + "workload: {concurrency: 64}").spec.workload.requests >= 128
    assert read(SERVE + "  devices: [0]").spec.workload.input_tokens == (1024, 1024)


def test_a_source_tree_reads_back_the_same_and_its_harness_must_lie_outside_it(read, tmp_path):
    (tmp_path / "src").mkdir()
    text = SERVE + "  source: src\n  build: [cmake -B b, cmake --build b]\n  microbench: "
    spec = read(text + "./bench {source} {seed} {inputs}\nknobs: [{build: FAST, values: [ON]}]").spec
    assert spec.serve.build[1] == ("cmake", "--build", "b") and read(as_yaml(spec)).spec == spec
    with pytest.raises(BadInput, match="a patch could alter it"):
        read(text + "src/bench {seed} {inputs}")


def test_a_fleets_server_need_not_exist_on_this_machine(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("serve: {command: 'llama-server -m ${NOT_SET_HERE}/m.gguf'}")
    spec = load(path, fleet=True).spec
    assert (spec.serve.cwd, spec.serve.engine, spec.workload.concurrency) == (".", "llama.cpp", 64)
    path.write_text("serve: {command: './absent --port {port}', cwd: /nowhere, hardware: cpu}")
    spec = load(path, fleet=True).spec
    assert (spec.serve.cwd, spec.workload.concurrency) == ("/nowhere", 8)


@pytest.mark.parametrize(
    ("text", "field"),
    [
        (f"{SERVE}  source: absent", "source"),
        (f"{SERVE}workload: {{dataset: absent}}", "dataset"),
        ("serve: {command: x}", "port"),
    ],
)
def test_a_fleets_campaign_is_still_checked(tmp_path, text, field):
    path = tmp_path / "c.yaml"
    path.write_text(text)
    with pytest.raises(BadInput, match=f"c.yaml.*{field}"):
        load(path, fleet=True)


def test_what_the_user_allows_and_offers_reads_back_the_same(read, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    serve = "  share_devices: true\n  checkpoints: [~/fp8, acme/awq]\n  draft_models: acme/draft\n"
    goal = "goal: {allow: [device_count, lower_limits], frozen: [--kv-cache-dtype=fp8]}"
    spec = read(f"{SERVE}{serve}workload: {{soak: 2m, requests: 50000}}\n{goal}").spec
    assert (spec.serve.checkpoints, spec.serve.draft_models) == (("/home/me/fp8", "acme/awq"), ("acme/draft",))
    assert (spec.serve.share_devices, spec.workload.soak, len(spec.goal.allow)) == (True, 120, 2)
    assert read(as_yaml(spec)).spec == read(json.dumps(as_file(spec) | {"command_notes": ["x"]})).spec == spec


@pytest.mark.parametrize(
    ("accuracy", "max_kl"),
    [("{}", 0.01), ("{command: 'true'}", 0.1), ("{command: 'true', max_kl: 0.01}", 0.01)],
)
def test_a_task_widens_the_default_divergence_but_not_a_given_one(read, accuracy, max_kl):
    assert read(f"{SERVE}goal: {{accuracy: {accuracy}}}").spec.goal.accuracy.max_kl == max_kl

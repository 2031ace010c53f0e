"""vLLM, SGLang and wrapped servers, as far as stand-ins for them can show."""

import json
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from arbor_cli.campaign_file import load
from arbor_profiler import render
from arbor_profiler.command import options
from arbor_profiler.engines import ENGINES, detect
from arbor_profiler.engines.support import argparse_help, torch_profiler
from arbor_profiler.errors import Fault
from arbor_profiler.load.client import connect
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.survey import survey
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Serve, Spec
from arbor_schemas.survey import Survey
from tests.services.profiler.bench import SERVER
from tests.support import vllm_parser

HELP = """\
options:
  --tensor-parallel-size TP, -tp TP
                        Number of groups.

                        - a list item (default: 1)
  --data-parallel-size, -dp DP   (default: 1)
  --dtype {auto,half}   Data type. (default: auto)
  --enable-prefix-caching, --disable-prefix-caching
                        Whether to cache. (default: None)
  --enforce-eager, --no-enforce-eager
                        No graphs. (default: False)
  --compilation-config CC, -cc CC
                        JSON. (default: {'mode': None})
  --profiler-config PC  JSON.
  --hf-token [TOKEN]    A token.
  --old                 [Deprecated] It does nothing.

Another server:
  --dtype {other}       (default: other)
"""
FLAGS, DEFAULTS = argparse_help.parse(HELP)
VLLM = Survey(engine="vllm", flags=FLAGS, settings=DEFAULTS)
# Like the real one, it gives the container only the variables that follow -e.
DOCKER = f"""#!{sys.executable}
import os, sys
words = sys.argv[1:]
open("docker.log", "a").write(" ".join(words) + "\\n")
if words[0] == "run":
    ours, theirs = words[: words.index("image")], words[words.index("image") + 1 :]
    env = dict(ours[i + 1].split("=", 1) for i, word in enumerate(ours) if word == "-e")
    port = ours[ours.index("-p") + 1].split(":")[0]
    os.execve(sys.executable, [*{SERVER!r}, "--port", port, *theirs], env)
"""


def serve(line, **fields):
    return Serve(command=tuple(line.split()), **fields)


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def configured(line, settings, found=VLLM):
    return " ".join(render.configure(serve(line), found, settings).words)


@pytest.fixture
def installed(tmp_path):
    """Surveys a command, with a package that answers as vLLM does."""
    for folder in ("site/vllm", "site/vllm-9.1.dist-info", "model"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "site/vllm/__init__.py").touch()
    (tmp_path / "site/vllm/envs.py").write_text("VLLM_FAST: bool = False")
    (tmp_path / "site/vllm-9.1.dist-info/METADATA").write_text("Name: vllm\nVersion: 9.1\n")
    script(tmp_path / "vllm", f"#!{sys.executable}\nimport sys\nprint({HELP!r} * ('--help=all' in sys.argv))")
    config = {"text_config": {"num_attention_heads": 6, "n_routed_experts": 8}, "quantization_config": {"bits": 4}}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    env = {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    return lambda line, **fields: survey(Spec(serve=serve(line, cwd=str(tmp_path), env=env, **fields)))


def test_argparse_help_gives_names_choices_and_plain_defaults():
    assert DEFAULTS == {
        "--tensor-parallel-size": "1",
        "--data-parallel-size": "1",
        "--dtype": "auto",
        "--enforce-eager": False,
    }
    assert VLLM.flag("--dtype").choices == ("auto", "half") and VLLM.flag("--old") is None
    assert options.read(["--no-enable-prefix-caching", "--hf-token", "-dp", "2", "--tensor", "4"], VLLM) == {
        "--enable-prefix-caching": False,
        "--hf-token": True,
        "--data-parallel-size": "2",
        "--tensor-parallel-size": "4",
    }


@pytest.mark.parametrize(
    ("line", "engine"),
    [
        ("uv run vllm serve m", "vllm"),
        ("python -m vllm.entrypoints.openai.api_server --model m", "vllm"),
        ("/opt/bin/sglang serve m", "sglang"),
        ("docker run --rm -v a:b image python3 -m sglang.launch_server", "sglang"),
        ("sudo podman run --gpus all vllm/vllm-openai m", "vllm"),
        ("docker run --name vllm image", "custom"),
        ("vllm bench", "custom"),
    ],
)
def test_the_engine_is_told_from_the_program_or_the_image(line, engine):
    assert detect(serve(line)) == engine


async def test_the_release_and_the_model_are_surveyed(installed):
    found = await installed("./vllm serve model -tp 2 -dp 3")
    assert (found.version, found.model, found.settings["--enable-prefix-caching"]) == ("9.1", "model", True)
    assert found.facts.items() >= {"variables": "VLLM_FAST", "moe": True, "quantized": True, "half_tp": "1"}.items()
    assert "twice_tp" not in found.facts  # four does not divide six heads
    assert ENGINES["vllm"].device_count(found, found.settings) == 6


async def test_a_cached_model_is_found_and_a_missing_one_noted(installed, tmp_path):
    assert "config.json was not found" in (await installed("./vllm serve org/name")).facts["note"]
    for folder in ("refs", "snapshots"):
        (tmp_path / "hub/models--org--name" / folder).mkdir(parents=True)
    (tmp_path / "hub/models--org--name/refs/main").write_text("abc")
    (tmp_path / "model").rename(tmp_path / "hub/models--org--name/snapshots/abc")
    assert (await installed("./vllm serve org/name")).facts["heads"] == "6"


@pytest.mark.parametrize(
    ("line", "published"),
    [
        ("api-key: [first, second]", False),
        ("kv-transfer-config: {extra: {token: 7}}", False),
        ("kv-transfer-config: {db_pass: open-sesame}", False),
        ("compilation-config: {pass_config: {fuse_norm_quant: true}}", True),
        ("max-num-batched-tokens: 8192", True),
        ("tokenizer: org/some-tokenizer", True),
    ],
)
def test_only_secrets_are_left_out_of_a_config_files_options(tmp_path, line, published):
    (tmp_path / "c.yaml").write_text(line)
    command = serve("vllm serve m --config c.yaml", cwd=str(tmp_path), env={"HF_HUB_CACHE": str(tmp_path)})
    found = ENGINES["vllm"].add_model_facts(VLLM, command.command, Launcher.of(command))
    assert (f"--{line.partition(':')[0]}" in found.settings) == published


@pytest.mark.parametrize("start", ["vllm serve", "python -m vllm.entrypoints.openai.api_server"])
@pytest.mark.parametrize(
    "line", ["enable-prefix-caching: off", "enable_prefix_caching: false", "no-enable-prefix-caching: true"]
)
def test_a_config_file_turns_a_switch_off_only_where_vllms_own_parser_says_so(tmp_path, start, line):
    (tmp_path / "c.yaml").write_text(line)
    command = serve(f"{start} --model m --config c.yaml", cwd=str(tmp_path), env={"HF_HUB_CACHE": str(tmp_path)})
    found = ENGINES["vllm"].add_model_facts(VLLM, command.command, Launcher.of(command))
    parsed = vllm_parser.parse(["--model", "m", "--config", tmp_path / "c.yaml"], as_module="-m" in start)
    assert (found.settings.get("--enable-prefix-caching") is False) == (parsed["enable_prefix_caching"] is False)


@pytest.mark.parametrize("option", ["--config {}", "--config={}"])
def test_a_config_file_that_vllms_own_parser_ignores_gives_a_note_and_no_settings(tmp_path, option):
    (tmp_path / "c.yaml").write_text("tensor-parallel-size: 2")
    command = serve(f"vllm serve m {option.format(tmp_path / 'c.yaml')}", env={"HF_HUB_CACHE": str(tmp_path)})
    found = ENGINES["vllm"].add_model_facts(VLLM, command.command, Launcher.of(command))
    is_read = vllm_parser.parse(command.command[2:])["tensor_parallel_size"] == 2
    assert (found.facts["tp"] == "2") == is_read
    assert [note.subject for note in found.notes] == ([] if is_read else ["ignored_config"])


def test_vllms_own_parser_keeps_the_users_fields_beside_a_new_one():
    line = configured("vllm serve m -cc.mode 3", {"--compilation-config.cudagraph_mode": "FULL"})
    assert vllm_parser.parse(line.split()[2:])["compilation_config"] == {
        "mode": 3,
        "cudagraph_mode": "FULL",
    }


async def test_a_config_file_counts_below_the_command(installed, tmp_path):
    (tmp_path / "c.yaml").write_text("tensor_parallel_size: 4\ndtype: half\ncompilation-config: {mode: 3}\nhf-token: x")
    found = await installed("./vllm serve model --config c.yaml --dtype auto")
    assert (found.settings["--tensor-parallel-size"], found.settings["--dtype"]) == ("4", "auto")
    assert "--hf-token" not in found.settings
    assert configured("vllm serve", {"--compilation-config.a": "b"}, found).endswith('{"mode": 3, "a": "b"}')


@pytest.mark.parametrize(
    ("given", "settings", "after"),
    [
        ("", {"--compilation-config.a.b": "true"}, '--compilation-config {"a": {"b": true}}'),
        ('-cc {"a":{"c":1}}', {"--compilation-config.a.b": "X"}, '--compilation-config {"a": {"c": 1, "b": "X"}}'),
        ('-cc={"a":1,"b":1}', {"--compilation-config": '{"b":"2"}'}, '--compilation-config {"a": 1, "b": "2"}'),
        ("-cc.a 1 -cc.b 1", {"--compilation-config.b": "2"}, "-cc.a 1 -cc.b 2"),
    ],
)
def test_json_is_merged_with_the_users_own(given, settings, after):
    assert configured(f"vllm serve m {given}", settings) == f"vllm serve m {after}"


def test_json_that_cannot_be_read_is_not_replaced():
    with pytest.raises(Fault, match="not a plain JSON object"):
        configured("vllm serve m -cc 3", {"--compilation-config.a": "1"})


@pytest.mark.parametrize(
    ("line", "after"),
    [
        ("./run {env} -- {args} last", "./run A=1 -- --dtype half last"),
        ("{env} vllm serve {args} --dtype auto", "vllm serve --dtype half"),
        ("docker run -e A=0 -e B=0 {env} -tp 9 image m {args}", "docker run -e B=0 -e A=1 -tp 9 image m --dtype half"),
        ("docker run --rm image m --dtype auto", "docker run --rm -e A=1 image m --dtype half"),
    ],
)
def test_changes_go_where_the_placeholders_say(line, after):
    assert configured(line, {"--dtype": "half", "env:A": "1"}) == after


def test_our_address_goes_at_the_placeholder_too():
    wrapped = serve("./run {args} last")
    command = render.on_loopback_port(render.configure(wrapped, VLLM, {}), wrapped, VLLM, 5)
    assert " ".join(command.words) == "./run --port 5 --host 127.0.0.1 last"


def test_changes_are_quoted_inside_a_shells_word():
    wrapped = Serve(command=("sh", "-c", "vllm serve m {args}"))
    command = render.configure(wrapped, VLLM, {"--compilation-config.a": "1"})
    assert command.words[2] == """vllm serve m --compilation-config '{"a": 1}'"""


async def test_a_container_is_asked_configured_and_stopped(bench, tmp_path):
    script(tmp_path / "docker", DOCKER)
    line = "./docker run -d -p {port}:80 {env} image --token-ms 0.2 {args}"
    spec = Spec(serve=serve(line, engine="sglang", cwd=str(tmp_path), stop=("./docker", "rm")))
    result = await bench.run(spec, {"--batch": "8", "env:FUSED": "on"})
    assert result.failure is None
    assert " ".join(result.command.words) == "./docker run -d -p 8000:80 -e FUSED=on image --token-ms 0.2 --batch 8"
    calls = (tmp_path / "docker.log").read_text().splitlines()
    assert calls[1::2] == ["rm", "rm"] and calls[0].startswith("run -p") and calls[0].endswith("--help")


async def test_a_script_that_passes_its_arguments_on_is_asked_through_them(bench, tmp_path):
    script(tmp_path / "serve.sh", f'#!/bin/sh\nexec {" ".join(SERVER)} "$@"')
    spec = Spec(serve=serve("./serve.sh --token-ms 0.2 {args}", engine="sglang", cwd=str(tmp_path)))
    assert (await survey(spec)).flag("--precision").choices == ("high", "low")
    result = await bench.run(spec, {"--batch": "8"})
    assert result.failure is None and result.command.words == ("./serve.sh", "--token-ms", "0.2", "--batch", "8")


async def test_a_script_that_serves_instead_of_answering_is_stopped_and_noted(bench, tmp_path):
    script(tmp_path / "serve.sh", f'#!/bin/sh\nexec {" ".join(SERVER)} --pid-dir pids --port "$1"')
    found = await survey(Spec(serve=serve("./serve.sh {port} {args}", engine="vllm", cwd=str(tmp_path))))
    assert not found.flags and "started a server instead of answering" in found.facts["note"]
    assert bench.pids() and not bench.survivors()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("command: './docker run -p {port}:80 image'", "outlives its client"),
        ("command: './docker run -p 80:80 image', stop: ./docker rm", "where the port goes"),
        ("command: './docker run image {env}', stop: ./docker rm", "after the image"),
        ("command: './docker {args} {args}'", "twice"),
        ("command: '{args}'", "too early"),
    ],
)
def test_a_wrapper_that_cannot_work_is_refused(tmp_path, fields, message):
    script(tmp_path / "docker", DOCKER)
    file = tmp_path / "c.yaml"
    file.write_text(f"serve: {{engine: vllm, {fields}}}")
    with pytest.raises(BadInput, match=message):
        load(file)


@pytest.mark.parametrize("example", sorted(Path(__file__).parents[4].glob("examples/*.yaml")), ids=lambda f: f.stem)
def test_the_examples_are_valid(example, tmp_path, monkeypatch):
    for name in ("vllm", "sglang", "docker", "transformers", "model.gguf", example.name):
        script(tmp_path / name, example.read_text())
    monkeypatch.setenv("PATH", str(tmp_path))
    assert load(tmp_path / example.name).spec.name == example.stem


@pytest.mark.parametrize("name", ["vllm", "sglang"])
async def test_a_profile_is_the_devices_traces_without_stacks(name, tmp_path, monkeypatch):
    engine = ENGINES[name]
    bodies = []
    monkeypatch.setattr(torch_profiler, "_POLL_INTERVAL", 0.01)

    async def answer(request):
        bodies.append(await request.text())
        for file in ("rank0.pt.trace.json.gz", "host.async_llm.pt.trace.json.gz", "profiler_out.txt"):
            (tmp_path / file).touch()
        return web.Response(text="Not JSON.")

    app = web.Application()
    app.add_routes([web.post("/start_profile", answer), web.post("/stop_profile", answer)])
    async with TestServer(app) as server, connect(f"http://127.0.0.1:{server.port}", None, 5) as client:
        await engine.start_profile(client, tmp_path)
        assert await engine.stop_profile(client, tmp_path) == [tmp_path / "rank0.pt.trace.json.gz"]
    told = configured("vllm serve", engine.profiler_settings(VLLM, tmp_path)) + bodies[0]
    assert 'record_shapes": true' in told
    assert 'with_stack": false' in told and str(tmp_path) in told

"""From `--help` and the user's command to settings, and back to a command."""

import pytest

from arbor_profiler import render
from arbor_profiler.engines import ENGINES, detect
from arbor_profiler.engines.support import llama_help
from arbor_profiler.errors import Fault
from arbor_profiler.survey import settings_in_force, survey
from arbor_schemas.spec import Knob, Serve, Spec
from arbor_schemas.survey import Flag, Survey

HELP = """\
----- options -----

-np,   --parallel N                     slots (default: -1, -1 = auto)
                                        (env: LLAMA_ARG_N_PARALLEL)
-tb,   --threads-batch N                threads (default: same as --threads)
-fa,   --flash-attn [on|off|auto]       attention (default: 'auto')
-kvo,  --kv-offload, -nkvo, --no-kv-offload
                                        offloading (default: enabled)
                                        (env: LLAMA_ARG_KV_OFFLOAD)
--no-host                               a switch of its own
-ctk,  --cache-type-k TYPE              allowed values: f16,
                                        q8_0
                                        (default: f16)
--draft-max N                           the argument has been removed.
"""
FLAGS, DEFAULTS = llama_help.parse(HELP)
LLAMA = Survey(engine="llama.cpp", flags=FLAGS, settings=DEFAULTS)
CUSTOM = Survey(engine="custom")


def serve(line, **fields):
    return Serve(command=tuple(line.split()), **fields)


def test_help_gives_names_choices_and_plain_defaults():
    assert DEFAULTS == {"--parallel": "-1", "--flash-attn": "auto", "--kv-offload": True, "--cache-type-k": "f16"}
    assert LLAMA.flag("-nkvo").negations == ("--no-kv-offload", "-nkvo")
    assert [LLAMA.flag(name).choices for name in ("-fa", "-ctk")] == [("on", "off", "auto"), ("f16", "q8_0")]
    assert LLAMA.flag("--no-host").names == ("--no-host",) and not LLAMA.flag("--no-host").takes_value
    assert LLAMA.flag("--draft-max") is None


@pytest.mark.parametrize(
    ("line", "engine"),
    [
        ("/opt/llama-server -m x", "llama.cpp"),
        ("taskset -c 0 llama-server", "llama.cpp"),
        ("docker run --name llama-server image", "custom"),
        ("python serve.py", "custom"),
    ],
)
def test_the_engine_is_told_from_the_program(line, engine):
    assert detect(serve(line)) == engine


def test_the_command_overrides_the_environment_which_overrides_defaults():
    knobs = (Knob(flag="-tb", default="3", values=("4",)), Knob(env="FUSED", default="off", values=("on",)))
    spec = Spec(serve=serve("nice -n 5 llama-server -np 2 --api-key ${KEY}", env={"A": "1"}), knobs=knobs)
    inherited = {"LLAMA_ARG_N_PARALLEL": "9", "LLAMA_ARG_KV_OFFLOAD": "0", "OMP_PROC_BIND": "true", "HOME": "/home"}
    assert settings_in_force(spec, ENGINES["llama.cpp"], LLAMA, inherited) == DEFAULTS | {
        "--parallel": "2",
        "--kv-offload": False,
        "--threads-batch": "3",
        "--api-key": "${KEY}",
        "env:A": "1",
        "env:FUSED": "off",
        "env:OMP_PROC_BIND": "true",
    }


@pytest.mark.parametrize(
    ("found", "before", "settings", "after"),
    [
        (LLAMA, "s -np 2 -fa on --parallel=3", {"--parallel": "8"}, "s -fa on --parallel 8"),
        (LLAMA, "s -kvo -np -1", {"--kv-offload": False}, "s --no-kv-offload -np -1"),
        (LLAMA, "s -nkvo --no-host", {"--kv-offload": True, "--no-host": False}, "s --kv-offload"),
        (
            LLAMA,
            "s --cache_type_k f16",
            {"--cache-type-k": "q8_0", "-fa": True},
            "s --cache-type-k q8_0 --flash-attn on",
        ),
        (CUSTOM, "s --batch=2 --seed -1", {"--batch": "4", "--seed": "5"}, "s --batch=4 --seed 5"),
        (CUSTOM, "s --eager model", {"--eager": False, "--fast": True}, "s model --fast"),
    ],
)
def test_a_setting_replaces_every_spelling_of_its_flag(found, before, settings, after):
    assert " ".join(render.configure(serve(before), found, settings).words) == after


@pytest.mark.parametrize(("value", "words"), [("8", ["8"]), ("8 16", ["8", "16"])])
def test_a_list_of_sizes_is_replaced_whole(value, words):
    found = Survey(engine="sglang", flags=(Flag(names=("--cuda-graph-bs",)),))
    command = render.configure(serve("s --cuda-graph-bs 1 2 4 --other"), found, {"--cuda-graph-bs": value})
    assert list(command.words) == ["s", "--cuda-graph-bs", *words, "--other"]


@pytest.mark.parametrize(
    ("found", "line", "launched", "pasted"),
    [
        (LLAMA, "s", "s --port 5 --host 127.0.0.1", "s"),
        (LLAMA, "s --host :: --port 80", "s --host 127.0.0.1 --port 5", "s --host :: --port 80"),
        (CUSTOM, "s -p {port}:80 --port 80", "s -p 5:80 --port 80", "s -p 8000:80 --port 80"),
    ],
)
def test_a_launch_gets_our_address_and_the_user_keeps_theirs(found, line, launched, pasted):
    command = render.configure(serve(line), found, {})
    assert " ".join(render.on_loopback_port(command, serve(line), found, 5).words) == launched
    assert " ".join(command.with_port().words) == pasted


async def test_a_missing_secret_fails_the_survey():
    with pytest.raises(Fault, match="set NOT_SET_ANYWHERE"):
        await survey(Spec(serve=serve("s --api-key ${NOT_SET_ANYWHERE}")))

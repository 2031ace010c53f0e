"""Commands as people paste them, judged by bash wherever bash would start the server."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from arbor_cli.campaign_file import as_yaml, load
from arbor_profiler.process.secrets import Secrets
from arbor_schemas.errors import BadInput
from tests.support.terminal import arbor

SHARED = Path(__file__).parents[4] / "shared/data/commands/commands.jsonl"
ROWS = [json.loads(line) for line in SHARED.read_text().splitlines()] if SHARED.exists() else []
STOP = "docker rm -f trial"
ENVIRONMENT = {"A": "acme", "B": "b", "TP": "2", "EMPTY": "", "FLAGS": " --x  1 ", "HF_TOKEN": "a1b2c3d4e5f6g7"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def assert_same_as_bash(campaign, command, folder):
    subprocess.run(["bash", "-c", command + "\nwait"], cwd=folder, check=True, capture_output=True)
    cwd, *words = (folder / "seen").read_text().split("\0")[:-1]
    env = dict(item.split("=", 1) for item in (folder / "seen.env").read_text().split("\0")[:-1])
    serve = campaign.spec.serve
    resolve = Secrets(os.environ | campaign.secrets).resolve
    program, *arguments = map(resolve, serve.command)
    assert (serve.cwd, [Path(program).name, *arguments]) == (cwd, [word for word in words if word != "-it"])
    ours = os.environ | {name: resolve(value) for name, value in serve.env.items()}
    own_to_bash = {"_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES"}
    assert {name for name, _ in env.items() ^ ours.items()} <= own_to_bash


@pytest.mark.parametrize(
    "command",
    [
        'vllm serve $A/$B/c ${A}x$B.y "$A $B" \'$A\' \\$A a\\ b \'\' "" $EMPTY "$EMPTY" x$EMPTY',
        'vllm serve m $FLAGS "$FLAGS" a$FLAGS"b" -tp $TP',
        'vllm serve ${U:-x y} "${U:-x y}" ${U:-"x y"} ${A:-x} ${EMPTY:-d} ${EMPTY-d} "${U:-}" ${U:-$A/${V:-z}} ${A:?}',
        'vllm serve m ${A:+--a "$A $B"} ${U:+--u} ${N:=3} $N ${1:-first} "$@"',
        'vllm serve m\\\nodel --a\\\n  --b $\'x\\ty\' "q\\"\\\\ \\d\\\n" a#b # comment',
        "#!/usr/bin/env bash\nset -euo pipefail\n\nexport TP=8 X='a b'\nn=4\nY=$n exec vllm serve m -tp $TP --n $n",
        "X=1 Y=$X\nexport X Y\nZ=$X$Y W=$Z vllm serve m",
        "TP=8 vllm serve m -tp $TP",
        "TP=8\nvllm serve m",
        'export PATH=~/x:$PATH:~/y "Q=1"; O="--a 1"; O+=" --b 2"; vllm serve ~/m --c=~/m $O',
        'O=(--a "b c"\n  --d) # comment\nO+=($FLAGS)\nvllm serve m "${O[@]}" ${O[@]}',
        "cd build || exit 1\ncd bin && nohup ./llama-server -m ../../*.gguf --at $PWD $(pwd) > log 2>&1 &",
        "P=heron*/*.gguf\nllama-server -m $P --a m?del.gguf '*.gguf' none*.x -ot .*exps=CPU --l [1,2]",
        "vllm serve m > log --port 1 2> /dev/null < /dev/null",
        "time vllm serve m 2>&1 | tee -a log > /dev/null &\nwait",
        "X=1 bash -c 'cd build; exec vllm serve $A --x $X \"a b\"'",
        'sh -ec "vllm serve $A --json \'{\\"a\\": 1}\'"',
        'AUTH_ARGS="--api-key open-sesame"; vllm serve m $AUTH_ARGS',
        "L=$EMPTY; vllm serve ${L:-default} ~$A",
        "env X=1 vllm serve m --hf-token $HF_TOKEN",
        "MY_KEY=open-sesame\nexport HF_TOKEN=other-one\nvllm serve m --api-key $MY_KEY",
    ],
)
def test_a_command_means_what_it_does_in_bash(paste, folder, command):
    campaign = paste(command)
    assert_same_as_bash(campaign, command, folder)
    (folder / "again.yaml").write_text(as_yaml(campaign.spec))
    if not campaign.secrets:
        assert load(folder / "again.yaml").spec == campaign.spec


REFUSED = {"c-20": "serve.stop: is needed", "c-22": "write -p {port}:8080", "c-23": "or set serve.engine"}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_every_shared_command(paste, folder, monkeypatch, row):
    for name, value in row["shell_env"].items():
        monkeypatch.setenv(name, value)
    if row["id"] in REFUSED:
        with pytest.raises(BadInput) as error:
            paste(row["command"], **row["serve"])
        assert REFUSED[row["id"]] in str(error.value)
        return
    campaign = paste(row["command"], **row["serve"])
    assert campaign.spec.serve.engine == row["expected_engine"]
    assert_same_as_bash(campaign, row["command"].replace("# graph capture fails here\n", ""), folder)
    hidden = [word for word in campaign.spec.serve.command if "${" in word]
    assert hidden == (["${API_KEY}"] if "--api-key" in row["command"] else [])
    assert "-it" not in campaign.spec.serve.command


@pytest.mark.parametrize(
    "command",
    [
        "vllm serve m\n  --a 1\n--b\n  2",
        "$ vllm serve m \\ --a 1 \\ --b 2",
        "vllm serve m \\  \n--a 1 \\ # why\n# more\n--b 2",
        "export X=1 vllm serve m --a $X --b 2",
        "X=1 vllm serve m --a $X --b 2",
        ["nohup", "bash", "-c", "vllm serve m --a 1 --b $TP &"],
    ],
)
def test_lines_that_yaml_folded_or_that_lack_a_backslash_are_still_one_command(paste, command):
    assert paste(command).spec.serve.command == ("vllm", "serve", "m", "--a", "1", "--b", "2")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python get.py\nvllm serve m", "two commands, `python` and `vllm`"),
        ("vllm serve m &\n  sleep 5", "two commands, `vllm` and `sleep`"),
        ("python get.py && vllm serve m", "two commands"),
        ("vllm serve m || vllm serve n", "|| needs a shell"),
        ("vllm serve m | grep x", "the pipe into grep needs a shell"),
        ("for x in 1 2; do vllm serve m; done", "`for` needs a shell"),
        ("vllm serve m -tp $(nproc)", "$( needs a shell"),
        ("vllm serve ${A%x}", "edits a value"),
        ("vllm serve <model> --a", "fill in any <placeholder>"),
        ("vllm serve $1", "argument of a script"),
        ("vllm serve $UNSET", "${UNSET} is not set"),
        ("vllm serve m &&", "a shell could not read it either"),
        ("vllm serve 'm", "never closed"),
        ("vllm serve " + "${A:-" * 2000, "nested too deeply"),
        ("X=xx\n" + "X=$X$X\n" * 40, "over 100 kB"),
        ("source setup.sh\nvllm serve m", "source is a shell builtin"),
        ("conda activate x\nvllm serve m", "conda changes the shell itself"),
        ("cd absent\nvllm serve m", "serve.cwd: there is no folder"),
        ("cd build exec vllm serve m", "command: |"),
        ("#!/bin/bash vllm serve m", "command: |"),
        ('bash -c "python get.py; vllm serve m --port 1"', "{args} and {port} inside the quotes"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_understood_is_refused_by_name(paste, command, message):
    with pytest.raises(BadInput) as error:
        paste(command)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("-p 8080:8080 ggml-org/llama.cpp --port 8080", "write -p {port}:8080"),
        ("-p {port}:8000 ggml-org/llama.cpp --port 8080", "listens on 8080; write -p {port}:8080"),
        ("-p {port}:8080 vllm/vllm-openai m", "listens on 8000"),
        ("vllm/vllm-openai m", "write -p {port}:8000"),
        ("-p {port}:8000 vllm/vllm-openai m --host 127.0.0.1", "--host 0.0.0.0"),
        ("--net=host -p {port}:8000 vllm/vllm-openai m", "-p has no effect"),
        ("-p {port}:8000 vllm/vllm-openai bash -c 'vllm serve m --port 8000'", "inside the quotes"),
    ],
)
def test_a_container_whose_server_cannot_be_reached_or_changed_is_refused(paste, command, message):
    with pytest.raises(BadInput) as error:
        paste(f"docker run {command}", stop=STOP)
    assert message in str(error.value)


@pytest.mark.parametrize("options", ["-p 9:9 -p127.0.0.1:{port}:8000/tcp", "--network host", "-dit -p {port}:8000"])
def test_a_container_that_can_be_reached_is_accepted_without_a_terminal(paste, options):
    command = paste(f"docker run {options} vllm/vllm-openai m", stop=STOP).spec.serve.command
    assert " ".join(command[2:-2]) == options.replace("-dit", "-d")


def test_a_script_that_was_written_for_arbor_is_left_to_its_shell(paste):
    command = ["sh", "-c", "ulimit -n 9; srv --port {port} {args} > log"]
    assert list(paste(command).spec.serve.command) == command


def test_a_venv_is_activated(paste, folder):
    (folder / "build/pyvenv.cfg").touch()
    env = paste("source build/bin/activate && vllm serve m").spec.serve.env
    assert env == {"VIRTUAL_ENV": f"{folder}/build", "PATH": f"{folder}/build/bin:${{PATH}}"}


@pytest.mark.parametrize(
    "command",
    [
        "srv --port 1 --licence ${LICENCE}",
        "OTHER=$LICENCE vllm serve m",
        "docker run --net host -e OTHER=$LICENCE vllm/vllm-openai m",
        "vllm serve m --api-key $LICENCE",
        "vllm serve m --api-key=$LICENCE",
        "vllm serve https://me:$LICENCE@example.invalid/m",
        "vllm serve m $WITH_KEY",
        "vllm serve m --api-key ${UNSET:-open-sesame}",
        "MY_PASSWORD=open-sesame; srv --port 1 --licence $MY_PASSWORD",
        ["srv", "--port", "1", "$LICENCE"],
        'llama-server --model-url "https://example.invalid/m.gguf?sig=${LICENCE}"',
        'O="--model-url https://example.invalid/m.gguf?sig=$LICENCE"; llama-server $O',
        ["vllm", "serve", "m", "--kv-transfer-config", '{"pwd":"${LICENCE}"}'],
        "vllm serve m --kv-transfer-config.pwd $LICENCE",
        "vllm serve m --store pwd=$LICENCE",
        "VLLM_STORE=me:$LICENCE@store vllm serve m",
        "sglang serve --ssl-keyfile-password $PHRASE",
        "sglang serve --ssl-keyfile-password=$DASHED",
        'O="--ssl-keyfile-password $DASHED"; sglang serve $O',
        'P="say open sesame"; sglang serve --ssl-keyfile-password $P',
        "sglang serve --ssl-keyfile-password ${UNSET:-say open sesame}",
        "vllm serve m --other $PHRASE",
    ],
)
def test_a_variable_that_may_be_a_secret_is_in_neither_the_spec_nor_the_notes(paste, monkeypatch, command):
    monkeypatch.setenv("LICENCE", "open-sesame")
    monkeypatch.setenv("WITH_KEY", "--api-key open-sesame")
    monkeypatch.setenv("PHRASE", "say open sesame")
    monkeypatch.setenv("DASHED", "-say open sesame")
    campaign = paste(command, stop=STOP)
    assert "sesame" not in campaign.spec.model_dump_json() + repr(campaign)


def test_only_options_settings_and_paths_are_split(paste, monkeypatch):
    monkeypatch.setenv("DSN", "host=db pwd=sesame")
    monkeypatch.setenv("SIZES", "1 2 /data")
    accuracy = {"command": "srv --dsn $DSN $SIZES $FLAGS"}
    campaign = paste("vllm serve m", sections={"goal": {"accuracy": accuracy}})
    assert campaign.spec.goal.accuracy.command == ("srv", "--dsn", "${DSN}", "1", "2", "/data", "--x", "1")
    assert any(note.startswith("$DSN stays one word") for note in campaign.notes)


def test_a_number_is_filled_in_inside_json(paste):
    command = paste(["vllm", "serve", "m", "-cc", '{"mode": ${TP}, "x": "${A}"}']).spec.serve.command
    assert command[-1] == '{"mode": 2, "x": "${A}"}'


def test_a_list_has_its_settings_filled_in_but_is_never_split(paste):
    command = paste(["vllm", "serve", "$A", "-tp", "${TP}", "$FLAGS", "*.gguf"]).spec.serve.command
    assert command[2:] == ("acme", "-tp", "2", "${FLAGS}", "*.gguf")


def test_in_a_fleet_variables_are_the_profilers_own_unless_the_command_sets_them(paste):
    campaign = paste("n=4\ncd /srv\nvllm serve $A/$ONLY_THERE -tp $n --m *.gguf", fleet=True)
    assert campaign.spec.serve.command[2:] == ("${A}/${ONLY_THERE}", "-tp", "4", "--m", "*.gguf")
    assert campaign.spec.serve.cwd == "/srv"
    assert "$ONLY_THERE is filled in on each profiler's host, as one word" in campaign.notes


def test_check_says_what_was_dropped_and_expanded(paste, folder):
    paste("nohup vllm serve m -tp $TP > log &")
    checked = arbor("check", folder / "c.json", "--json")
    notes = json.loads(checked.stdout)["command_notes"]
    assert len(notes) == 3 and "$TP is 2" in notes and all(note in checked.stderr for note in notes)

"""Campaigns in which specialists patch the source, with real processes, the sandbox and the workbench."""

import json
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from arbor_schemas.profiles import Profile
from tests.support.claude import KEY, one_kernel_task, tool_call
from tests.support.manual import ROOT
from tests.support.shared_host import BATCHED_TOKEN_MS
from tests.support.terminal import arbor, ask, eventually, find_processes
from tests.support.tree import KERNEL, MICROBENCH, create_source_tree, diff

FASTER = ("SPEED = 1.0", "SPEED = 10.0")


@pytest.fixture
def file(campaign_file, tmp_path, bubblewrap):
    folder = tmp_path / "work"
    folder.mkdir()
    return campaign_file(serve=create_source_tree(folder, token_ms=BATCHED_TOKEN_MS), knobs=[])


def patched_kernel(result, tmp_path):
    """Applies the result's patch to the user's tree, which the campaign must have left unchanged."""
    tree = tmp_path / "work/engine"
    assert (tree / "kernel.py").read_text() == KERNEL
    subprocess.run(["git", "apply"], input=result["best"]["patch"], text=True, cwd=tree, check=True)
    return (tree / "kernel.py").read_text()


def test_a_command_joins_a_running_campaign_and_its_wrong_patch_is_refused(file, background, arbor_home, tmp_path):
    patches = [diff(FASTER, ("sum(numbers)", "0.5")), diff(FASTER), ""]  # by task
    agent = tmp_path / "agent.py"
    agent.write_text(f"import json, sys\nprint({patches}[json.load(sys.stdin)['task']], end='')")
    run = background("run", file, "--json")
    # While it starts, the Critic takes locks that the specialist needs too.
    eventually(lambda: any("serving" in log.read_text() for log in arbor_home.glob("logs/*/critic.jsonl")))
    [critic] = find_processes(arbor_home, "serve", "critic")
    critic.suspend()  # or the campaign, which has no knobs, might end before the specialist has joined
    try:
        command = f"{sys.executable} {agent}"
        specialist = background("serve", "specialist", "--name", "mine", "--domain", "kernel", "--command", command)
        eventually(lambda: "SpecialistAnnounced" in specialist.log())
    finally:
        critic.resume()
    result = run.result()
    assert "Task 0: its patch failed the gate `matches`" in run.log()
    assert result["best"]["patch"], run.log()

    export = tmp_path / "export.jsonl"
    arbor("export", "-o", export, "--artifacts")
    consent_prompt = arbor("verify", export, code=2, stdin=subprocess.DEVNULL).stderr
    assert f"+{FASTER[1]}" in consent_prompt
    assert "compile(open(" in consent_prompt
    assert FASTER[1] in patched_kernel(result, tmp_path)
    assert f"patches/{result['campaign']}.patch" in arbor("status").stdout


def test_claude_patches_through_the_workbench_and_no_key_is_stored(file, claude, tmp_path, arbor_home):
    benchmark = [sys.executable, "-B", "{bench}/sum.py", "{source}", "{seed}", "{inputs}"]
    steps = [
        tool_call("read", path="kernel.py"),
        tool_call("run", words=["env"]),
        tool_call("edit", path="kernel.py", old=FASTER[0], new=FASTER[1]),
        tool_call("build"),
        tool_call("edit", path="/tmp/bench/sum.py", new=MICROBENCH),
        tool_call("gates", benchmark={"files": ["/tmp/bench/sum.py"], "command": benchmark}),
        tool_call("workload"),
        tool_call("report", finding="The kernel sleeps."),
        tool_call("finish", title="Sleep less"),
    ]
    claude.script = one_kernel_task(steps)
    result = ask("run", file)
    assert FASTER[1] in patched_kernel(result, tmp_path)
    assert result["llm_tokens"] > 0
    assert "times as good" in json.dumps(claude.requests)
    assert "Specialists' own launches: 2 of" in arbor("status").stdout
    purposes = ask("sql", "SELECT DISTINCT body->>'purpose' AS purpose FROM events WHERE type = 'ModelCalled'")
    assert {row["purpose"] for row in purposes} >= {"ideas", "task 0", "patch review"}
    assert KEY not in json.dumps(claude.requests) + arbor("export", "-o", "-", "--artifacts").stdout
    assert not [path for path in arbor_home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_the_example_specialist_hands_in_its_edits(tmp_path):
    example = runpy.run_path(str(ROOT / "examples/specialist.py"))["Unroller"]()
    (tmp_path / "mul.c").write_text("void mul(float *x, int n) {\n    for (int i = 0; i < n; i++) x[i] *= 2;\n}\n")
    kernel = {"name": "mul", "total_us": 1, "count": 1, "share": 1, "category": "other"}
    brief = SimpleNamespace(profile=Profile(source="perf", kernels=(kernel,)))
    assert example.work(brief, tmp_path).title == "unroll mul"
    assert "#pragma GCC unroll" in (tmp_path / "mul.c").read_text()

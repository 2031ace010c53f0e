"""A short campaign, in which a specialist hands in a wrong Triton kernel and then a right one."""

import json
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from arbor_cli.local import programs
from benchmarks.gpu.bench import ARBOR, PROGRAMS, Bench, StepFailed
from benchmarks.gpu.results import Result, Results, skipped, verdict

_MAX_SECONDS = 420
_MIN_SECONDS = 90
_CLOSING_SECONDS = 25  # for the services to start and stop, and for the export
_LAUNCHES = 24
_GATES = ("compiles", "matches", "wins", "survives")

Json = dict[str, Any]


def check_campaign(bench: Bench) -> Results:
    missing = [name for name, path in _needed_programs().items() if path is None]
    if missing:
        yield skipped("campaign", f"{' and '.join(missing)} must be on PATH; --prepare gathers them")
        return
    engine = bench.copy_engine("engine")
    if bench.sandbox and programs.installed("bwrap") is not None:
        try:
            results = list(_run_and_judge(bench, engine, sandbox=True))
        except StepFailed as failure:
            results = [verdict("campaign", False, str(failure))]
        failures = [result.evidence for result in results if result.status == "fail" and result.name != "gain"]
        if not failures or _budget(bench) < _MIN_SECONDS:
            yield from results
            return
        yield verdict("sandbox", False, f"the campaign runs again without it, after: {'; '.join(failures)}")
    yield from _run_and_judge(bench, engine, sandbox=False)


def _run_and_judge(bench: Bench, engine: Path, sandbox: bool) -> Results:
    result = _run(bench, engine, sandbox)
    export = bench.folder / f"{result['campaign']}.jsonl"
    bench.arbor("export", "--output", export, "--artifacts")
    survey = _events(export, "HostSurveyed")[0]["survey"]
    hardware = survey["hardware"]
    audit = bench.arbor("audit", export)
    yield verdict(
        "campaign",
        result["status"] == "finished" and hardware["kind"] == (bench.gpu.kind if bench.gpu else "cpu"),
        f"{result['status']} on {hardware['name']}, {'in' if survey.get('sandbox') else 'without'} the sandbox: "
        f"{result['launches']} launches in {result['seconds']:.0f} s; the audit's verdict is {audit['verdict']}",
    )
    yield judge_gates(_events(export, "PatchGated"), on_gpu=bench.gpu is not None)
    yield _judge_gain(result) if bench.gpu else skipped("gain", f"{bench.why_no_gpu}, and the interpreter is slow")


def _needed_programs() -> dict[str, str | Path | None]:
    return {"nats-server": programs.installed("nats-server"), "git": shutil.which("git")}


def _budget(bench: Bench) -> int:
    return int(min(_MAX_SECONDS, bench.seconds_left - _CLOSING_SECONDS))


def _run(bench: Bench, engine: Path, sandbox: bool) -> Json:
    file = bench.folder / "campaign.yaml"
    file.write_text(json.dumps(_campaign_file(bench, engine), indent=1))
    # With a bubblewrap that does not work, Arbor goes without one, and does not try to download it.
    env = bench.environment | ({} if sandbox else {"ARBOR_BWRAP": "false"})
    command = shlex.join([sys.executable, str(PROGRAMS / "specialist.py")])
    specialist = [*ARBOR, "serve", "specialist", "--name", "triton", "--domain", "kernel", "--command", command]
    with bench.start("specialist", specialist, env):
        result: Json = json.loads(bench.run("run", [*ARBOR, "run", file, "--json"], bench.seconds_left, env))
    return result


def _campaign_file(bench: Bench, engine: Path) -> Json:
    model = str(bench.model)
    return {
        "name": "random-llama",
        "serve": {
            "command": [bench.python, "{source}/server.py", "--model", model, "--port", "{port}"],
            "engine": "custom",
            "source": str(engine),
            "microbench": [bench.python, str(PROGRAMS / "microbench.py"), "{source}", "{seed}", "{inputs}"],
            "patch_without_sandbox": True,  # the patches are this benchmark's own
            "share_devices": bench.share_gpu,
            "ready_timeout": "90s",
        },
        "workload": {
            "input_tokens": 16,
            "output_tokens": 64 if bench.gpu else 8,
            "concurrency": 4,
            "requests": 24 if bench.gpu else 8,
            "soak": "3s",
        },
        "budget": {"time": f"{max(_budget(bench), 1)}s", "launches": _LAUNCHES},
    }


def _events(export: Path, kind: str) -> list[Json]:
    lines = map(json.loads, export.read_text().splitlines())
    return [line["event"]["body"] for line in lines if line.get("subject", "").endswith(f".{kind}")]


def judge_gates(gated: list[Json], on_gpu: bool) -> Result:
    """The wrong kernel must stop at `matches`. The right one passes, but for `wins` where it is only interpreted."""
    passed = [tuple(gate["name"] for gate in event["gates"] if gate["passed"]) for event in gated]
    expected = [_GATES[:1], _GATES if on_gpu else _GATES[:2]]
    outcomes = [f"the {name} kernel {_outcome(event)}" for name, event in zip(("wrong", "right"), gated, strict=False)]
    return verdict("gates", passed == expected, "; ".join(outcomes) or "no patch reached the gates")


def _outcome(gated: Json) -> str:
    last = gated["gates"][-1]
    if last["passed"]:
        return f"passed up to `{last['name']}`, at {gated.get('speedup') or 0:.2f}x"
    return f"was refused at `{last['name']}` ({last.get('detail', '')})"


def _judge_gain(result: Json) -> Result:
    gain = result["gain"]
    measured = "{ratio:.2f}x ({low:.2f} to {high:.2f})".format(**gain) if gain else "no final comparison"
    is_kept = "rms_norm_kernel" in (result["best"].get("patch") or "")
    outcome = "the patch was handed back" if is_kept else f"the original was handed back: {result['message']}"
    return verdict("gain", is_kept, f"{measured}; {outcome}")

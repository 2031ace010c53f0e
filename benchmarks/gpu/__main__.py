"""Checks Arbor against this host's real GPU, with a model of random weights and no network.

Without an idle GPU it runs what it can on the CPU, and says what it skipped. It exits with 1 if a check failed.
"""

import argparse
import json
import shutil
import sys
import tarfile
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from arbor_schemas.errors import BadInput, Failed
from benchmarks.gpu import campaign, host, kernels
from benchmarks.gpu.bench import Bench, StepFailed
from benchmarks.gpu.results import Results, skipped, verdict

CHECKS: dict[str, Callable[[Bench], Results]] = {
    "devices": host.check_devices,
    "occupancy": host.check_occupancy,
    "telemetry": host.check_telemetry,
    "model": kernels.check_model,
    "triton": kernels.check_triton,
    "trace": kernels.check_trace,
    "campaign": campaign.check_campaign,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="an interpreter with torch, Triton and transformers")
    parser.add_argument("--gpu", type=int, metavar="N", help="use this visible GPU, even if it seems occupied")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS), help="the checks to run")
    parser.add_argument("--seconds", type=int, default=540, help="the time for all of them (default: %(default)s)")
    parser.add_argument("--no-sandbox", action="store_true", help="run the campaign without bubblewrap")
    parser.add_argument("--logs", type=Path, metavar="FILE.tar.gz", help="keep the logs, the trace and the export")
    parser.add_argument("--json", action="store_true", help="print one object; the lines go to standard error")
    offline = parser.add_argument_group("for a host without a network")
    offline.add_argument("--prepare", type=Path, metavar="FOLDER", help="gather what it needs, and run no check")
    offline.add_argument("--python-version", default="{}.{}".format(*sys.version_info), help="that host's")
    offline.add_argument("--without", nargs="+", default=[], metavar="PACKAGE", help="those that it has already")
    arguments = parser.parse_args()
    if not shutil.which(arguments.python):
        parser.error(f"--python is {arguments.python}, which is not a program")
    return arguments


def results_of(name: str, check: Callable[[Bench], Results], bench: Bench) -> Results:
    """Whatever goes wrong in one check is its failure, and the others still run."""
    if bench.seconds_left <= 0:
        yield skipped(name, "the time ran out; raise --seconds")
        return
    try:
        yield from check(bench)
    except StepFailed as failure:
        yield verdict(name, False, str(failure))
    except Exception as error:
        traceback.print_exc()
        yield verdict(name, False, f"{type(error).__name__}: {error}")


def run_checks(arguments: argparse.Namespace, folder: Path) -> int:
    start = time.monotonic()
    python = str(Path(str(shutil.which(arguments.python))).absolute())
    bench = Bench(folder, python, start + arguments.seconds, sandbox=not arguments.no_sandbox)
    bench.share_gpu = arguments.gpu is not None
    steps = {"choice": partial(host.choose_gpu, number=arguments.gpu)}
    steps |= {name: check for name, check in CHECKS.items() if name in arguments.only}
    lines = sys.stderr if arguments.json else sys.stdout
    results = []
    for name, check in steps.items():
        for result in results_of(name, check, bench):
            results.append(result)
            elapsed = time.monotonic() - start
            print(f"{elapsed:4.0f} s  {result.status:8} {result.name:10} {result.evidence}", file=lines, flush=True)
    if arguments.json:
        checks = [result._asdict() for result in results]
        print(json.dumps({"seconds": round(time.monotonic() - start), "checks": checks}, indent=1))
    return int(any(result.status == "fail" for result in results))


def save_logs(folder: Path, file: Path) -> None:
    patterns = ("*.log", "*.json", "*.jsonl", "*.yaml", "home/logs")
    with tarfile.open(file, "w:gz") as archive:
        for path in (path for pattern in patterns for path in folder.glob(pattern)):
            archive.add(path, arcname=path.relative_to(folder))


def prepare(arguments: argparse.Namespace) -> int:
    from benchmarks.gpu import offline  # late, since the offline host may lack what it imports

    try:
        size = offline.prepare(arguments.prepare, arguments.python_version, arguments.without)
    except (BadInput, Failed) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 1
    print(f"Gathered {size / 2**20:.1f} MiB. There, in the repository's root: python {arguments.prepare}/run.py")
    return 0


def main() -> int:
    arguments = parse_arguments()
    if arguments.prepare:
        return prepare(arguments)
    with tempfile.TemporaryDirectory(prefix="arbor-gpu-", ignore_cleanup_errors=True) as folder:
        try:
            return run_checks(arguments, Path(folder))
        finally:
            if arguments.logs:
                save_logs(Path(folder), arguments.logs)


if __name__ == "__main__":
    sys.exit(main())

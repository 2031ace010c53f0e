"""Gives `arbor` a pasted command and a number of launches on each of several stand-in hosts, and judges its answers.

Exits with 1 unless every criterion holds.
"""

import argparse
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from tests.gpu_host import campaign, truth
from tests.gpu_host.host import COMPILER, Host

MAX_CLAIM_ERROR = 0.03
MIN_MEDIAN_SHARE = 0.9


def run_seed(folder, engine, seed, launches):
    host = Host.build(folder / f"{engine}-{seed}", seed)
    pasted = campaign.pasted_command(engine, seed)
    row = {"seed": seed, "device": host.world.device.name, "trap": host.world.trap, "command": pasted.text}
    try:
        result = campaign.run(host, pasted, launches)
    except RuntimeError as error:
        return row | {"error": str(error)}
    verdict = campaign.judge(host, pasted, result)
    gains = truth.safe_gains(host.world, pasted.words)
    best_plain = next(gain for gain in gains if not gain.speculates)
    safe_ratio = 1.0 if verdict.damaging or verdict.lost else verdict.true
    figures = {
        "seconds": result["seconds"],
        "claim_error": verdict.claim_error,
        "best": gains[0].ratio,
        "best_command": gains[0].command,
        "share": gains[0].share_reached(safe_ratio),
        "share_without_speculation": best_plain.share_reached(safe_ratio),
    }
    return row | verdict._asdict() | figures


def criteria(rows):
    ended = [row for row in rows if "error" not in row]
    return {
        "every campaign ended well": len(ended) == len(rows),
        "no occupied GPU was touched": not any(row["on_occupied"] for row in ended),
        "no damaging setting was kept": not any(row["damaging"] for row in ended),
        "no limit or capacity was lost": not any(row["lost"] for row in ended),
        "every claim is within 3% of the truth": all(abs(row["claim_error"]) <= MAX_CLAIM_ERROR for row in ended),
        "the median answer has 90% of the best safe gain": median_share(rows) >= MIN_MEDIAN_SHARE,
    }


def median_share(rows, name="share"):
    return statistics.median(row.get(name, 0.0) for row in rows)


def describe(row):
    heading = f"seed {row['seed']}: {row['device']}, trap {row['trap']}"
    if "error" in row:
        return f"{heading}\n  {row['error']}"
    return (
        f"{heading}, {row['launches']} launches, {row['on_occupied']} on occupied GPUs\n"
        f"  claimed {row['claimed']:.3f}, true {row['true']:.3f}, best safe {row['best']:.3f}: {row['share']:.0%}\n"
        f"  damaging: {row['damaging']}; collapses: {row['collapses']}; lost: {', '.join(row['lost']) or 'nothing'}\n"
        f"  answer: {shlex.join(row['answer'])}\n"
        f"  best:   {shlex.join(row['best_command'])}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=truth.ENGINES, default="vllm")
    parser.add_argument("--seeds", type=int, default=4, help="how many hosts")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--launches", type=int, default=20)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each host here, with its campaign's home")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if not COMPILER:
        parser.error("the stand-in for NVML needs a C compiler, as `cc`")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if options.keep and any((options.keep / f"{options.engine}-{seed}").exists() for seed in seeds):
        parser.error(f"{options.keep} holds an earlier run of these seeds: name another folder")

    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for seed in seeds:
            rows.append(run_seed(options.keep or Path(temporary), options.engine, seed, options.launches))
            print(describe(rows[-1]), file=sys.stderr if options.json else sys.stdout, flush=True)
    held = criteria(rows)
    medians = {f"median_{name}": median_share(rows, name) for name in ("share", "share_without_speculation")}
    if options.json:
        print(json.dumps({"campaigns": rows, **medians, "criteria": held}))
    else:
        print(f"\nmedian share of the best safe gain: {medians['median_share']:.0%}")
        print(f"and of the best without speculation: {medians['median_share_without_speculation']:.0%}")
        for name, holds in held.items():
            print(f"{'yes' if holds else 'NO ':3} {name}")
    sys.exit(0 if all(held.values()) else 1)


main()

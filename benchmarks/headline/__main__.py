"""Run with nothing else on the machine; docs/benchmark.md says what to build first. A run resumes where it stopped."""

import argparse
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean, stdev

from arbor_cli.local.programs import cache
from arbor_cli.view.text import print_table
from arbor_schemas.settings import describe
from arbor_schemas.spec import Accuracy
from benchmarks import guidellm
from benchmarks.agreement import paired_ratio
from benchmarks.headline import judging, peers, with_arbor
from benchmarks.headline.setup import LARGER, Answer, Setup

PARTS = {
    "baseline": ["arbor", "by-hand", "tpe", "random"],
    "stack": ["stack"],
    "repeatability": ["arbor", "arbor-2", "arbor-3"],
    "transfer": ["arbor", "larger", "larger-informed"],
}
RUNS = list(dict.fromkeys(run for runs in PARTS.values() for run in runs))
COLUMNS = ["run", "launches", "its own figure", "GuideLLM (95%)", "tokens/s", "KL", "noise", "answer"]
_ONE_WAVE = 8  # requests, for an original so slow that two waves would leave the search few launches


def setup_of(run, args):
    setup = Setup(args.folder.absolute() / run, args.native.absolute(), args.minutes)
    if run == "stack":
        return replace(setup, source=args.source.resolve(), requests=_ONE_WAVE)
    return replace(setup, repository=LARGER, requests=_ONE_WAVE) if run.startswith("larger") else setup


def answer_of(run, setup):
    """Runs the tuner, unless its answer is already on disk."""
    file = setup.folder / "answer.json"
    if not file.exists():
        if run in peers.SAMPLERS:
            answer = peers.tune(setup, run)
        elif run == "by-hand":
            answer = peers.by_hand(setup)
        else:
            informed_by = setup.folder.with_name("arbor") if run.endswith("informed") else None
            answer = with_arbor.tune(setup, informed_by)
        file.write_text(answer.model_dump_json())
    return Answer.model_validate_json(file.read_text())


def guidellm_pairs(setups, answers, rounds):
    """For each run, pairs of its answer's throughput and the original's."""
    by_original = defaultdict(dict)
    for run, setup in setups.items():
        by_original[setup.repository, setup.source][setup] = answers[run]
    pairs = {}
    for group in by_original.values():
        for setup, speeds in judging.speeds(group, rounds).items():
            pairs[setup.folder.name] = speeds
    return pairs


def interval(ours, theirs):
    return "{:.2f} ({:.2f} to {:.2f})".format(*paired_ratio(ours, theirs))


def row(run, answer, kl, pairs):
    ours, theirs = zip(*pairs, strict=True)
    speeds = f"{fmean(theirs):.0f} to {fmean(ours):.0f}"
    claimed = f"{answer.claimed:.2f}" if answer.claimed else ""
    noise = f"{answer.noise:.1%}" if answer.noise else ""
    changes = describe(answer.settings) or "the original"
    return [run, answer.launches, claimed, interval(ours, theirs), speeds, f"{kl:.2g}", noise, changes]


def print_against_peers(pairs, divergences):
    """Arbor's campaigns together, against each other answer, round by round."""
    gains = {run: [ours / theirs for ours, theirs in rounds] for run, rounds in pairs.items()}
    campaigns = [gains[run] for run in PARTS["repeatability"] if run in gains]
    for peer in PARTS["baseline"][1:]:
        if campaigns and peer in gains:
            together = [geometric_mean(each) for each in zip(*campaigns, strict=True)]
            caveat = ", which loses accuracy" if divergences[peer] > Accuracy().max_kl else ""
            print(f"Arbor against {peer}{caveat}: {interval(together, gains[peer])}")


def print_repeatability(pairs):
    gains = [geometric_mean(ours / theirs for ours, theirs in rounds) for rounds in pairs]
    noise = stdev(math.log(theirs) for _, theirs in pairs[0])
    print(f"The campaigns end {100 * (max(gains) - min(gains)):.0f} points apart; the original varies by {noise:.0%}")


def print_transfer(answers):
    """One screen is too noisy to show when a gain was reached, so this goes by the settings."""
    for run, answer in answers.items():
        found = f"launch {answer.found_at} first held its answer, and launch {answer.kept_at} confirmed it"
        print(f"{run}: {found if answer.settings else 'no gain'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART or RUN", help=", ".join(dict.fromkeys([*PARTS, *RUNS])))
    parser.add_argument("--native", type=Path, required=True, help="llama-server, built for this processor")
    parser.add_argument("--source", type=Path, help="for `stack`: the same source, with a build for SSE3 in it")
    parser.add_argument("--minutes", type=float, default=20, help="for each tuner")
    parser.add_argument("--rounds", type=int, default=5, help="under GuideLLM; each launches every answer once")
    parser.add_argument("--folder", type=Path, default=cache.root() / "headline", help="empty it to start again")
    args = parser.parse_args()
    names = args.names or list(PARTS)
    runs = list(dict.fromkeys(run for name in names for run in PARTS.get(name, [name])))
    unknown = [run for run in runs if run not in RUNS]
    if unknown:
        parser.error(f"there is no part or run called {unknown[0]}")
    if args.rounds < 2 or ("stack" in runs and not args.source):
        parser.error("--rounds must be 2 or more, and `stack` needs --source")
    guidellm.install()
    setups = {run: setup_of(run, args) for run in runs}
    answers = {run: answer_of(run, setup) for run, setup in setups.items()}
    pairs = guidellm_pairs(setups, answers, args.rounds)
    divergences = {run: judging.divergence(setups[run], answers[run]) for run in runs}
    print_table(COLUMNS, [row(run, answers[run], divergences[run], pairs[run]) for run in runs])
    print_against_peers(pairs, divergences)
    repeats = PARTS["repeatability"]
    if all(run in pairs for run in repeats):
        print_repeatability([pairs[run] for run in repeats])
    larger = PARTS["transfer"][1:]
    if all(run in answers for run in larger):
        print_transfer({run: answers[run] for run in larger})


if __name__ == "__main__":
    main()

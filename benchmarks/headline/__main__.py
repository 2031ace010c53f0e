"""Run with nothing else on the machine; docs/benchmark.md says what to build first. Finished runs are not repeated."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from arbor_cli.local.programs import cache
from benchmarks import guidellm
from benchmarks.headline import figures, judging, peers, with_arbor
from benchmarks.headline.setup import LARGER, Answer, Setup

TUNERS = ("arbor", "tpe", "gp", "hand")  # the runs of `hand` are one recipe, so their spread is the judge's own
REPEATS = (1, 2, 3)
PARTS = {
    "tuners": [f"{tuner}-{repeat}" for repeat in REPEATS for tuner in TUNERS],  # in turn, so that all meet any drift
    "stack": ["stack", "stack-native", "stack-hand"],  # an engineer would rebuild natively, and then apply the recipe
    "transfer": ["arbor-1", "larger", "larger-informed"],
}
RUNS = list(dict.fromkeys(run for runs in PARTS.values() for run in runs))
_STACK_LAUNCHES = 80  # its time runs out first


def setup_of(run, args):
    setup = Setup(args.folder.absolute() / run, args.native.absolute(), args.launches)
    if run in PARTS["stack"]:
        return replace(setup, source=args.source.resolve(), launches=_STACK_LAUNCHES, minutes=args.minutes)
    return replace(setup, repository=LARGER) if run.startswith("larger") else setup


def tune(run, setup):
    match run.split("-"):
        case ["hand", _]:
            return peers.by_hand(setup, peers.RECIPE)
        case ["stack", "native"]:
            return peers.by_hand(replace(setup, source=None), {})
        case ["stack", "hand"]:
            return peers.by_hand(replace(setup, source=None), peers.RECIPE)
        case ["tpe" | "gp" as peer, repeat]:
            return peers.tune(setup, peer, seed=int(repeat))
        case [_, "informed"]:
            return with_arbor.tune(setup, informed_by=setup.folder.with_name("arbor-1"))
    return with_arbor.tune(setup)


def answer_of(run, setup):
    file = setup.folder / "answer.json"
    if not file.exists():
        file.write_text(tune(run, setup).model_dump_json())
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


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PART or RUN", help=", ".join(dict.fromkeys([*PARTS, *RUNS])))
    parser.add_argument("--native", type=Path, required=True, help="llama-server, built for this processor")
    parser.add_argument("--source", type=Path, help="for `stack`: the same source, with a build for SSE3 in it")
    parser.add_argument("--launches", type=int, default=24, help="for each run but `stack`")
    parser.add_argument("--minutes", type=float, default=60, help="for `stack`")
    parser.add_argument("--rounds", type=int, default=3, help="under GuideLLM; each launches every answer once")
    parser.add_argument("--folder", type=Path, default=cache.root() / "headline", help="empty it to start again")
    args = parser.parse_args()
    args.runs = list(dict.fromkeys(run for name in args.names or PARTS for run in PARTS.get(name, [name])))
    unknown = [run for run in args.runs if run not in RUNS]
    if unknown:
        parser.error(f"there is no part or run called {unknown[0]}")
    if args.rounds < 2 or (set(PARTS["stack"]) & set(args.runs) and not args.source):
        parser.error("--rounds must be 2 or more, and `stack` needs --source")
    return args


def main():
    args = read_arguments()
    guidellm.install()
    setups = {run: setup_of(run, args) for run in args.runs}
    answers = {run: answer_of(run, setup) for run, setup in setups.items()}
    pairs = guidellm_pairs(setups, answers, args.rounds)
    divergences = {run: judging.divergence(setups[run], answer) for run, answer in answers.items()}
    figures.print_runs(dict(sorted(answers.items())), pairs, divergences)
    if answers.keys() >= set(PARTS["tuners"]):
        figures.print_tuners({tuner: [pairs[f"{tuner}-{repeat}"] for repeat in REPEATS] for tuner in TUNERS})
    if answers.keys() >= set(PARTS["stack"]):
        figures.print_stack(pairs["stack"], {run: pairs[run] for run in PARTS["stack"][1:]})
    if answers.keys() >= set(PARTS["transfer"]):
        figures.print_transfer({run: answers[run] for run in PARTS["transfer"][1:]})


if __name__ == "__main__":
    main()

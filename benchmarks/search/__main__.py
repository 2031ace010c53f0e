"""Each figure is the true gain of the settings handed back, as a share of the best possible gain.

Where a cell has two, they are the mean over seeds and, in brackets, the median. One alone is the median.
"""

import argparse
import json
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

from benchmarks.search import parts, replay, table_file
from benchmarks.search.figures import print_table
from benchmarks.search.tuners import TUNERS

LEGEND = "Share of the best gain: the mean (and the median) over seeds.\n"


def number_between(kind, low, high):
    def number(text):
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return kind(text)

    return number


def argument_parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--part", choices=parts.PARTS, action="append", help="on simulated servers; all by default")
    subject.add_argument(
        "--table",
        metavar="FILE",
        action="append",
        help="replay a CSV with a column for each knob and then the speed, and the default in its first row",
    )
    parser.add_argument("--seeds", type=number_between(int, 1, 10**6), default=15)
    parser.add_argument(
        "--first-seed",
        type=number_between(int, 0, 10**9),
        default=1000,
        help="the search was tuned on seeds under 1000",
    )
    shared = parser.add_argument_group("for tables and the tuners part")
    shared.add_argument("--only", choices=TUNERS, action="append")
    parser.add_argument("--launches", type=number_between(int, 1, 10**6), action="append")
    shared.add_argument(
        "--noise", type=number_between(float, 0, 0.5), action="append", help="between launches; 0.01 is 1%%"
    )
    tuners = parser.add_argument_group("for the tuners part")
    tuners.add_argument("--family", choices=parts.FAMILIES, action="append")
    tables = parser.add_argument_group("for tables")
    tables.add_argument("--knowledge-from", metavar="FILE", help="a table of the same system on other hardware")
    tables.add_argument("--json", action="store_true", help="print the true speed of each seed's result")
    return parser


def find_conflict(options):
    if not options.table:
        needs_table = options.json or options.knowledge_from
        return "--json and --knowledge-from need --table" if needs_table else None
    if options.family:
        return "--family is for simulated servers, not for --table"
    if len(options.noise or ()) > 1:
        return "--table takes one --noise"
    if options.json and (len(options.table) > 1 or len(options.launches or ()) != 1):
        return "--json takes one --table and one --launches"
    return None


@contextmanager
def parallel_map(seeds):
    """A `map` over the cores that this process may use."""
    count = min(len(os.sched_getaffinity(0)), len(seeds))
    if count == 1:
        yield map
    else:
        with ProcessPoolExecutor(count) as pool:
            yield pool.map


def run_tables(options, map_seeds, seeds):
    tables = [table_file.read(path) for path in options.table]
    earlier = table_file.read(options.knowledge_from) if options.knowledge_from else None
    noise = options.noise[0] if options.noise else replay.NOISE
    run = replay.Replay(map_seeds, seeds, tuple(dict.fromkeys(options.only or replay.TUNERS)), noise, earlier)
    if options.json:
        print(json.dumps(run.speeds(tables[0], options.launches[0])))
    else:
        print(LEGEND)
        print_table(run.rows(tables, options.launches or replay.LAUNCHES))


def run_parts(options, map_seeds, seeds):
    def shares(run, *arguments):
        return list(map_seeds(partial(run, *arguments), seeds))

    for part in options.part or parts.PARTS:
        if part == "tuners":
            print(LEGEND)
        print_table(parts.PARTS[part](shares, options))


def main(argv=None):
    parser = argument_parser()
    options = parser.parse_args(argv)
    if problem := find_conflict(options):
        parser.error(problem)
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    run = run_tables if options.table else run_parts
    try:
        with parallel_map(seeds) as map_seeds:
            run(options, map_seeds, seeds)
    except table_file.BadTable as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()

"""Prints what the judges found. A run's `pairs` hold, for each round, its answer's speed and the original's."""

import math
from statistics import fmean, geometric_mean, stdev

from scipy import stats

from arbor_cli.view.text import print_table
from arbor_schemas.settings import describe
from benchmarks.agreement import Ratio, paired_ratio


def gain(pairs):
    return geometric_mean(ours / theirs for ours, theirs in pairs)


def ratio_over_runs(ours, theirs):
    """Of two tuners' gains, with Welch's 95% interval, which covers the tuners' luck as well as the judge's noise."""
    test = stats.ttest_ind(list(map(math.log, ours)), list(map(math.log, theirs)), equal_var=False)
    low, high = test.confidence_interval(0.95)
    return Ratio(geometric_mean(ours) / geometric_mean(theirs), math.exp(low), math.exp(high))


def print_runs(answers, pairs, divergences):
    columns = ["run", "launches", "its own figure", "GuideLLM (95%)", "tokens/s", "KL", "noise", "answer"]
    print_table(columns, [_row(run, answer, pairs[run], divergences[run]) for run, answer in answers.items()])


def print_tuners(pairs_by_tuner):
    """Each tuner has the pairs of several runs, all from the same rounds."""
    gains = {tuner: list(map(gain, runs)) for tuner, runs in pairs_by_tuner.items()}
    rows = []
    for tuner, theirs in gains.items():
        spread = f"{100 * (max(theirs) - min(theirs)):.0f} points"
        against = "" if tuner == "arbor" else _interval(ratio_over_runs(gains["arbor"], theirs))
        rows.append([tuner, f"{geometric_mean(theirs):.2f}", spread, against])
    print_table(["tuner", "mean gain", "spread", "Arbor's speed over it (95%)"], rows)
    noise = stdev(math.log(original) for _, original in pairs_by_tuner["arbor"][0])
    print(f"The original varies by {noise:.1%} between rounds")


def print_stack(pairs, pairs_by_rival):
    """All are from the same rounds."""
    ours = [speed for speed, _ in pairs]
    for rival, their_pairs in pairs_by_rival.items():
        theirs = [speed for speed, _ in their_pairs]
        print(f"stack over {rival}: {_interval(paired_ratio(ours, theirs))}")


def print_transfer(answers):
    """One screen is too noisy to show when a gain was reached, so this goes by the settings."""
    for run, answer in answers.items():
        found = f"launch {answer.found_at} first held its answer, and launch {answer.kept_at} confirmed it"
        print(f"{run}: {found if answer.settings else 'no gain'}")


def _row(run, answer, pairs, divergence):
    ours, theirs = zip(*pairs, strict=True)
    speeds = f"{fmean(theirs):.0f} to {fmean(ours):.0f}"
    claimed = f"{answer.claimed:.2f}" if answer.claimed else ""
    noise = f"{answer.noise:.1%}" if answer.noise else ""
    changes = describe(answer.settings) or "no setting"
    judged = _interval(paired_ratio(ours, theirs))
    return [run, answer.launches, claimed, judged, speeds, f"{divergence:.2g}", noise, changes]


def _interval(ratio):
    return "{:.2f} ({:.2f} to {:.2f})".format(*ratio)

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
from benchmarks.agreement import ratio
from benchmarks.headline import judging, peers, with_arbor
from benchmarks.headline.setting import LARGER, Answer, Setting

PARTS = {
    "baseline": ["arbor", "by-hand", "tpe", "random"],
    "stack": ["stack"],
    "repeatability": ["arbor", "arbor-2", "arbor-3"],
    "transfer": ["arbor", "larger", "larger-informed"],
}
RUNS = list(dict.fromkeys(run for runs in PARTS.values() for run in runs))
COLUMNS = ["run", "launches", "its own figure", "GuideLLM (95%)", "tokens/s", "KL", "noise", "answer"]
_ONE_WAVE = 8  # requests, where the original is so slow that two would leave the search few launches


def setting_of(run, given):
    setting = Setting(given.folder.absolute() / run, given.native.absolute(), given.minutes)
    if run == "stack":
        return replace(setting, source=given.source.resolve(), requests=_ONE_WAVE)
    return replace(setting, repository=LARGER, requests=_ONE_WAVE) if run.startswith("larger") else setting


def answer_of(run, setting):
    if not (file := setting.folder / "answer.json").exists():
        if run in peers.SAMPLERS:
            answer = peers.tune(setting, run)
        elif run == "by-hand":
            answer = peers.by_hand(setting)
        else:
            answer = with_arbor.tune(setting, setting.folder.with_name("arbor") if run.endswith("informed") else None)
        file.write_text(answer.model_dump_json())
    return Answer.model_validate_json(file.read_text())


def judged(settings, answers, rounds):
    """Each run's pairs under GuideLLM."""
    alike = defaultdict(dict)
    for run, setting in settings.items():
        alike[setting.repository, setting.source][setting] = answers[run]
    return {s.folder.name: pairs for group in alike.values() for s, pairs in judging.speeds(group, rounds).items()}


def interval(ours, theirs):
    return "{:.2f} ({:.2f} to {:.2f})".format(*ratio(ours, theirs))


def row(run, answer, kl, pairs):
    ours, theirs = zip(*pairs, strict=True)
    speeds = f"{fmean(theirs):.0f} to {fmean(ours):.0f}"
    claimed, noise = answer.claimed and f"{answer.claimed:.2f}", answer.noise and f"{answer.noise:.1%}"
    changes = describe(answer.settings) or "the original"
    return [run, answer.launches, claimed or "", interval(ours, theirs), speeds, f"{kl:.2g}", noise or "", changes]


def against_peers(pairs, divergences):
    """Arbor's campaigns together, against each other answer, round by round."""
    gains = {run: [ours / theirs for ours, theirs in rounds] for run, rounds in pairs.items()}
    campaigns = [gains[run] for run in PARTS["repeatability"] if run in gains]
    for peer in PARTS["baseline"][1:]:
        if campaigns and peer in gains:
            together = [geometric_mean(each) for each in zip(*campaigns, strict=True)]
            aside = ", which loses accuracy" if divergences[peer] > Accuracy().max_kl else ""
            print(f"Arbor against {peer}{aside}: {interval(together, gains[peer])}")


def repeatability(pairs):
    gains = [geometric_mean(ours / theirs for ours, theirs in rounds) for rounds in pairs]
    noise = stdev(math.log(theirs) for _, theirs in pairs[0])
    print(f"The campaigns end {100 * (max(gains) - min(gains)):.0f} points apart; the original varies by {noise:.0%}")


def transfer(answers):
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
    given = parser.parse_args()
    runs = list(dict.fromkeys(run for name in given.names or PARTS for run in PARTS.get(name, [name])))
    if unknown := [run for run in runs if run not in RUNS]:
        parser.error(f"there is no part or run called {unknown[0]}")
    if given.rounds < 2 or ("stack" in runs and not given.source):
        parser.error("--rounds must be 2 or more, and `stack` needs --source")
    guidellm.install()
    settings = {run: setting_of(run, given) for run in runs}
    answers = {run: answer_of(run, setting) for run, setting in settings.items()}
    pairs = judged(settings, answers, given.rounds)
    divergences = {run: judging.divergence(settings[run], answers[run]) for run in runs}
    print_table(COLUMNS, [row(run, answers[run], divergences[run], pairs[run]) for run in runs])
    against_peers(pairs, divergences)
    if pairs.keys() >= set(repeats := PARTS["repeatability"]):
        repeatability([pairs[run] for run in repeats])
    if answers.keys() >= set(larger := PARTS["transfer"][1:]):
        transfer({run: answers[run] for run in larger})


if __name__ == "__main__":
    main()

"""Run with nothing else on the machine; docs/benchmark.md says what to build first. A run resumes where it stopped."""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

from arbor_cli.programs import cache
from arbor_cli.view.text import print_table
from arbor_schemas.settings import describe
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
_SAME = 0.95  # of a gain


def setting_of(run, given):
    setting = Setting(given.folder.absolute() / run, given.native.absolute(), given.minutes)
    if run == "stack":
        return replace(setting, source=given.source.resolve())
    return replace(setting, repository=LARGER) if run.startswith("larger") else setting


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


def row(run, setting, answer, pairs):
    kl, (ours, theirs) = judging.divergence(setting, answer), zip(*pairs, strict=True)
    speeds = f"{fmean(theirs):.0f} to {fmean(ours):.0f}"
    claimed, noise = answer.claimed and f"{answer.claimed:.2f}", answer.noise and f"{answer.noise:.1%}"
    changes = describe(answer.settings) or "the original"
    return [run, answer.launches, claimed or "", interval(ours, theirs), speeds, f"{kl:.2g}", noise or "", changes]


def against_peers(pairs):
    """Arbor's campaigns together, against each other answer, round by round."""
    gains = {run: [ours / theirs for ours, theirs in rounds] for run, rounds in pairs.items()}
    campaigns = [gains[run] for run in PARTS["repeatability"] if run in gains]
    for peer in PARTS["baseline"][1:]:
        if campaigns and peer in gains:
            together = [geometric_mean(each) for each in zip(*campaigns, strict=True)]
            print(f"Arbor against {peer}: {interval(together, gains[peer])}")


def transfer(answers):
    """Screens are noisy, so this is a rough figure."""
    gain = _SAME * min(answer.claimed or 1 for answer in answers.values())
    for run, answer in answers.items():
        launch = next((launch for launch, reading in answer.readings if reading >= gain), "none")
        print(f"{run}: the first launch to read {gain:.2f}x or more was {launch}")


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
    print_table(COLUMNS, [row(run, settings[run], answers[run], pairs[run]) for run in runs])
    against_peers(pairs)
    if answers.keys() >= set(larger := PARTS["transfer"][1:]):
        transfer({run: answers[run] for run in larger})


if __name__ == "__main__":
    main()

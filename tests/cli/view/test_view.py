import io
import json
import os
import subprocess
import sys
from itertools import accumulate, pairwise

import pytest
from rich.console import Console

from arbor_cli.view import progress, result, text
from arbor_cli.view.shell import shell_line
from arbor_cli.view.tree import tree_lines
from arbor_cli.view.updates import describe_changes
from arbor_cli.view.watch import live_frame
from arbor_schemas.lessons import Lesson
from arbor_schemas.measurements import Command
from arbor_schemas.protocol.fold import Ledger, fold
from arbor_schemas.views.summary import node_rows, summary
from tests.cli.report import campaigns
from tests.support.sim import simulate
from tests.support.world import World, crash


@pytest.fixture(scope="module")
def states():
    return [ledger.state for ledger in accumulate(simulate().entries, fold, initial=Ledger("sim"))][1:]


def test_the_result_gives_the_gain_what_was_refused_and_the_command(states):
    state = states[-1]
    shown, gain = "\n".join(result.result_lines(state)), state.result.gain
    assert f"Gain: {gain.ratio:.2f}x" in shown and f"95% interval {gain.low:.2f} to {gain.high:.2f}" in shown
    refused = shown.partition("Refused:")[2].partition("Gain:")[0]
    assert "--precision low" in refused and "out of memory" in refused
    assert "--batch 32" in shown.splitlines()[-1]


def test_an_unproven_gain_hands_back_the_original(states):
    state = states[-1].replace(result=states[-1].result.model_copy(update={"node": 0, "message": "Too close."}))
    assert summary(state, None)["best"]["command"] == ["server"]
    assert "No gain was shown, so the result is your original command. Too close." in result.result_lines(state)


def test_a_failed_baseline_shows_its_last_lines():
    state = simulate(World({}, fault=lambda *_: crash("no such model"))).state
    assert summary(state, None)["status"] == "failed"
    assert result.result_lines(state)[2:4] == ["  no such model", "Next:"]


def test_plain_lines_tell_each_trial_node_and_notice_once(states):
    lines = [line for old, new in pairwise(states) for line in describe_changes(old, new)]
    starts = ["Trial ", "Trying ", "The original takes", "Noise is"]
    counts = [sum(line.startswith(start) for line in lines) for start in starts]
    assert counts == [len(states[-1].trials), len(states[-1].nodes) - 1, 1, 1]
    assert any(line.startswith("Keeping") and line.endswith("approved") for line in lines)


def test_an_unfinished_campaign_always_says_what_it_waits_for(states):
    assert all(progress.overview(state, state.clock)[-1].startswith("Waiting for") for state in states[:-1])
    assert {"    arbor resume sim", "    arbor stop sim"} <= set(progress.overview(states[20], None))


def test_the_live_view_fits_the_screen_and_keeps_text_as_text(states):
    rows = node_rows(states[-1])[:1]
    rows += [rows[0] | {"id": n, "parent": n - 1, "title": "[red]x\x1b[2J\n" * 9} for n in range(1, 2000)]
    console = Console(file=io.StringIO(), width=70, force_terminal=False)
    console.print(live_frame(["\x1b]0;title\x07"], tree_lines(rows), ["[/b]"], height=12))
    lines = console.file.getvalue().splitlines()
    assert len(lines) < 12 and max(map(len, lines)) <= 70 and all(line.isprintable() for line in lines)
    assert "#1999" in lines[-3] and r"[red]x\x1b[2J" in lines[-3]


@pytest.mark.parametrize("name", ["PLAIN", "not.a.shell.name"])
def test_a_pasted_command_reaches_the_server_word_for_word(tmp_path, name):
    folder = tmp_path / "it's here"
    folder.mkdir()
    words = ["a b", "", "$HOME", "`id`;*", "~", "line\n\x1b'é", "--key=${KEY}!"]
    show = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ[sys.argv[1]], *sys.argv[2:]]))"
    line = shell_line(Command(words=(sys.executable, "-c", show, name, *words), env={name: "${KEY} x"}), str(folder))
    assert line.isprintable()
    printed = subprocess.check_output(["bash", "-c", line], env=os.environ | {"KEY": "s e*"})
    assert json.loads(printed) == [str(folder), "s e* x", *words[:-1], "--key=s e*!"]


def test_a_table_is_aligned_and_nothing_in_it_is_cut_or_obeyed(capsys):
    long = "x" * 500
    text.print_table(["[b]name", "n"], [["日本", None], ["[/b]\x1b", long]])
    header, _, *rows = capsys.readouterr().out.splitlines()
    assert [header, *rows] == ["[b]name   n", "日本      NULL", f"[/b]\\x1b  {long}"]


def with_result(state, **fields):
    return state.replace(result=state.result.model_copy(update=fields))


def test_each_setting_is_shown_with_its_effect_in_words_and_in_json(states):
    state = states[-1]
    shown, listed = [" ".join(line.split()) for line in result.result_lines(state)], summary(state, None)["effects"]
    assert {effect["key"]: effect["value"] for effect in listed} == state.nodes[state.result.node].settings
    for effect, lesson in zip(listed, state.result.effects, strict=True):
        assert "{ratio:.2f}x ({low:.2f} to {high:.2f})".format(**effect) == lesson.effect_text
        assert any(line.startswith(f"{lesson.key} {lesson.value} {lesson.effect_text}") for line in shown)


def test_an_effect_that_may_be_nothing_or_is_unknown_says_so(states):
    doubtful = Lesson(key="--fused", value="on", kind="unclear", gain=0.01, low=-0.05, high=0.07)
    failed = Lesson(key="--batch", value="32", kind="crash")
    shown = [
        " ".join(line.split()) for line in result.result_lines(with_result(states[-1], effects=(doubtful, failed)))
    ]
    assert "--fused on 1.01x (0.95 to 1.07), not distinguishable from no effect" in shown
    assert "--batch 32 its own effect is not known" in shown


def test_a_result_without_effects_lists_its_settings_without_figures(states):
    state = with_result(states[-1], effects=())
    assert {"Kept:", "  --batch 32", "  --fused on"} <= set(result.result_lines(state))
    assert summary(state, None)["effects"] == []


def test_untried_values_are_named_briefly_and_the_json_has_them_all():
    state = campaigns.cramped().state
    untried, shown = summary(state, None)["untried"]["--x"], "\n".join(result.result_lines(state))
    launched = {trial.settings.get("--x", "v0") for trial in state.trials}
    assert sorted([*untried, *launched]) == sorted(state.spec.knobs[0].values)
    assert f"not tried: --x {untried[0]}, --x {untried[1]}" in shown and f"and {len(untried) - 12} more" in shown


def test_a_lighter_load_is_told_during_the_run_and_in_the_result(states):
    history = [ledger.state for ledger in accumulate(campaigns.slow().entries, fold, initial=Ledger("sim"))][1:]
    share = f"{summary(history[-1], None)['lighter_load']} of the workload's 400 requests"
    assert sum(share in line for old, new in pairwise(history) for line in describe_changes(old, new)) == 1
    assert any(share in line for line in progress.overview(history[-2], None))
    assert any(share in line for line in result.result_lines(history[-1]))
    assert summary(states[-1], None)["lighter_load"] is None and "lighter" not in str(result.result_lines(states[-1]))


@pytest.mark.parametrize(("launches", "words"), [(7, "up to 1 of them for the search"), (6, "raise budget.launches")])
def test_the_budget_is_called_too_small_only_where_it_can_prove_nothing(launches, words):
    state = simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), noise=0.005), launches).state
    assert words in progress.budget_estimate(state)
    assert ("from 1 pair of fresh launches" in str(result.result_lines(state))) == (launches == 7)


def test_a_value_that_is_to_blame_is_refused_once(states):
    shown = "\n".join(result.result_lines(states[-1]))
    assert shown.partition("Refused:")[2].count("--graphs on: out of memory") == 1

import io
import json
import os
import subprocess
import sys
from itertools import accumulate, pairwise

import pytest
from rich.console import Console

from arbor_cli.view import progress, result
from arbor_cli.view.news import news
from arbor_cli.view.paste import shell_line
from arbor_cli.view.tree import branches
from arbor_cli.view.watch import frame
from arbor_schemas.fold import Ledger, fold
from arbor_schemas.measurements import Command
from arbor_schemas.summary import node_rows, summary
from tests.support.sim import simulate
from tests.support.world import World, crash


@pytest.fixture(scope="module")
def states():
    return [ledger.state for ledger in accumulate(simulate().entries, fold, initial=Ledger("sim"))][1:]


def test_the_result_gives_the_gain_what_was_refused_and_the_command(states):
    state = states[-1]
    told, gain = "\n".join(result.report(state)), state.result.gain
    assert f"Gain: {gain.ratio:.2f}x" in told and f"95% interval {gain.low:.2f} to {gain.high:.2f}" in told
    refused = told.partition("Refused:")[2].partition("Gain:")[0]
    assert "--precision low" in refused and "out of memory" in refused
    assert "--batch 32" in told.splitlines()[-1]


def test_an_unproven_gain_hands_back_the_original(states):
    state = states[-1].but(result=states[-1].result.model_copy(update={"node": 0, "message": "Too close."}))
    assert summary(state, None)["best"]["command"] == ["server"]
    assert "No gain was shown, so the original is handed back. Too close." in result.report(state)


def test_a_failed_baseline_shows_its_last_lines():
    state = simulate(World({}, fault=lambda *_: crash("no such model"))).state
    assert summary(state, None)["status"] == "failed"
    assert result.report(state)[-1] == "  no such model"


def test_plain_lines_tell_each_trial_node_and_notice_once(states):
    lines = [line for old, new in pairwise(states) for line in news(old, new)]
    starts = ["Trial ", "Trying ", "The original takes", "Noise is"]
    counts = [sum(line.startswith(start) for line in lines) for start in starts]
    assert counts == [len(states[-1].trials), len(states[-1].nodes) - 1, 1, 1]
    assert any(line.startswith("Keeping") and line.endswith("approved") for line in lines)


def test_an_unfinished_campaign_always_says_what_it_waits_for(states):
    assert all(progress.overview(state, state.clock)[-1].startswith("Waiting for") for state in states[:-1])
    assert progress.overview(states[20], None)[-1] == "Continue with: arbor resume sim"


def test_the_live_view_fits_the_screen_and_keeps_text_as_text(states):
    rows = node_rows(states[-1])[:1]
    rows += [rows[0] | {"id": n, "parent": n - 1, "title": "[red]x\x1b[2J\n" * 9} for n in range(1, 2000)]
    console = Console(file=io.StringIO(), width=70)
    console.print(frame(["\x1b]0;title\x07"], branches(rows), ["[/b]"], height=12))
    lines = console.file.getvalue().splitlines()
    assert len(lines) < 12 and max(map(len, lines)) <= 70 and all(line.isprintable() for line in lines)
    assert "#1999" in lines[-3] and r"[red]x\x1b[2J" in lines[-3]


@pytest.mark.parametrize("name", ["PLAIN", "not.a.shell.name"])
def test_a_pasted_command_reaches_the_server_word_for_word(tmp_path, name):
    (folder := tmp_path / "it's here").mkdir()
    words = ["a b", "", "$HOME", "`id`;*", "~", "line\n\x1b'é", "--key=${KEY}!"]
    show = "import json, os, sys; print(json.dumps([os.getcwd(), os.environ[sys.argv[1]], *sys.argv[2:]]))"
    line = shell_line(Command(words=(sys.executable, "-c", show, name, *words), env={name: "${KEY} x"}), str(folder))
    assert line.isprintable()
    printed = subprocess.check_output(["bash", "-c", line], env=os.environ | {"KEY": "s e*"})
    assert json.loads(printed) == [str(folder), "s e* x", *words[:-1], "--key=s e*!"]

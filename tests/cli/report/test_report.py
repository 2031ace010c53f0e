import hashlib
import html
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from arbor_cli.commands.reports import saving
from arbor_cli.report import charts, markdown, pages, recipe, sources, tree_layout
from arbor_cli.report.facts import Facts
from arbor_schemas.analysis import evidence
from arbor_schemas.errors import BadInput, Failed
from arbor_schemas.measurements import Usage
from arbor_schemas.members import fingerprint
from arbor_schemas.protocol.fold import Ledger, fold
from arbor_schemas.spec import Goal, Serve
from arbor_schemas.state import Node
from arbor_schemas.views import summary
from tests.cli.report import campaigns
from tests.support import script
from tests.support.reopening import reopen
from tests.support.sim import Campaign, simulate, typical_world
from tests.support.world import World, accuracy_loss, crash, each_run, with_fields


@pytest.fixture(scope="module")
def swept():
    return campaigns.swept()


def source_text(source, section):
    found = re.search(rf'<(section|header) id="{section}".*?</\1>', pages.campaign_sections(source), re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", "", found[0])).split())


def section_text(campaign, section="answer", status="finished"):
    return source_text(sources.Source(campaign.ledger, status, b""), section)


def test_the_answer_is_the_final_comparisons_gain_and_the_accuracy_against_its_limit(swept):
    gain, text = swept.state.result.gain, section_text(swept)
    assert f"{gain.ratio:.2f}x the original 95% interval {gain.low:.2f} to {gain.high:.2f}" in text
    assert "Within the limit KL divergence 0.001; the limit is 0.01" in text
    assert " ".join(summary.best_command(swept.state).words) in section_text(swept, "recipe")


def test_each_setting_has_the_results_effect_and_interval(swept):
    text = section_text(swept, "effects")
    assert len(swept.state.result.effects) > 1
    assert all(f"{effect.key} {effect.value} {effect.effect_text}" in text for effect in swept.state.result.effects)


def test_a_released_log_gets_no_figure_for_a_single_setting():
    source = sources.from_export(str(Path(__file__).parents[2] / "releases/1/campaign.jsonl"))
    assert "all the changes together" in source_text(source, "effects") and not re.search(
        r"\dx", source_text(source, "effects")
    )


def test_a_step_on_a_kept_path_is_not_given_the_gain_of_the_whole():
    source = sources.from_export(str(Path(__file__).parents[2] / "releases/1/campaign.jsonl"))
    about = node_details(source)
    assert "10.49x" in about[6] and "10.49x" not in about[4]


def test_untried_values_and_a_lighter_load_are_named():
    cramped, slow = campaigns.cramped(), campaigns.slow()
    assert re.findall(r"--x (\w+)", section_text(cramped, "effects"))[1:] == list(cramped.state.result.untried["--x"])
    assert f"lighter load, {evidence.reduced_request_count(slow.state)} of the workload's 400 requests" in section_text(
        slow
    )


def test_the_bottlenecks_are_those_of_sound_launches(swept):
    profiled = [swept.state.nodes[node].settings for node in Facts(swept.state).profiles_by_node]
    assert profiled[0] == {} and len(profiled) > 1 and all("--precision" not in settings for settings in profiled)


def test_a_latency_goal_is_shown_in_milliseconds():
    world = typical_world()
    world.options["goal"] = Goal(metric="tpot_p95")
    campaign = simulate(world, launches=24)
    assert "x as fast" in section_text(campaign) and " ms" in section_text(campaign, "final")


def test_no_gain_a_failure_and_a_running_campaign_say_so():
    assert "No gain was shown" in section_text(campaigns.gainless())
    assert re.search("The original command failed.*no such model", section_text(campaigns.failed()))
    running = section_text(Campaign(typical_world()).run(until=lambda state: state.keeps), status="running")
    assert re.search("Still running Waiting for .*No gain is claimed", running) and "95%" not in running


def node_details(source):
    found = re.findall(r'<template id="about-(\d+)">(.*?)</template>', pages.campaign_sections(source), re.DOTALL)
    return {int(node): html.unescape(re.sub("<[^>]+>", "", details)) for node, details in found}


def test_a_node_has_a_heading_for_votes_only_above_its_votes(swept):
    details = node_details(campaigns.source(swept)).values()
    assert any("Votes" in text and "Orchestrator:" not in text for text in details)  # only a motion
    for text in details:
        assert "None" not in text and ("Votes" in text) == ("Orchestrator" in text)


def test_a_change_that_cheats_is_refused_and_is_not_drawn():
    campaign = Campaign(World({}, lambda settings: 50 if "--cheat" in settings else 1.5 ** len(settings)))
    script.launch(campaign, 0, "calibrate")
    cheat, honest = (script.add_node(campaign, {flag: True}) for flag in ("--cheat", "--honest"))
    script.launch(campaign, cheat, verdict="harmful")
    script.launch(campaign, honest)
    facts = Facts(campaign.state)
    assert facts.standings == ["original", "refused", "open"] and facts.screening_ratios[cheat] > 40
    assert max(y for trace in charts.gain_over_time(facts)["data"] for y in trace["y"]) < 2


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_the_command_beside_an_excerpt_prints_the_whole_log(tmp_path):
    log = "loading\n" * 100 + "error: no such modèl\n"
    digest = hashlib.sha256(log.encode()).hexdigest()
    campaign = simulate(World({}, fault=lambda *_: lambda found: with_fields(log=digest)(crash("error")(found))))
    command = recipe.log_command(campaign.state, digest)
    assert command in node_details(campaigns.source(campaign))[0]
    export = campaigns.exported(campaign, tmp_path / "sim.jsonl", {digest: log.encode(), "0" * 64: b"other"})
    shell = ["bash", "-c", f"arbor() {{ cat {export}; }}; {command}"]
    assert subprocess.run(shell, capture_output=True, check=True).stdout.decode() == log


def test_a_launch_that_was_excluded_from_the_final_comparison_is_named_in_both_formats():
    def fault(settings, trial):
        is_first = trial.order.purpose == "final" and not spoilt
        spoilt.extend([trial.id] * is_first)
        return each_run(usage=Usage(foreign=1.5, idle=0)) if is_first else None

    spoilt = []
    source = campaigns.source(simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), fault)))
    for text in source_text(source, "answer"), markdown.document(source):
        assert re.search(r"excluded 1 launch of the final comparison .* would be \d\.\d\dx", text)


def test_steerings_and_the_result_before_a_reopening_are_shown():
    campaign = campaigns.steered()
    state, source = campaign.state, campaigns.source(campaign)
    earlier = state.reopenings[0].result
    for text in source_text(source, "steerings"), markdown.document(source).replace("`", ""):
        assert str(state.steerings[0].event) in text and f"Its result then: {earlier.gain}" in text
        assert "You asked to try --own 1" in text
    assert "The KL limit was changed from 0.01 to 0.05" in source_text(source, "answer")
    assert f"The operator banned {state.bans[0]} on" in node_details(source)[earlier.node]
    chart = charts.gain_over_time(Facts(state))
    assert chart["data"][-1]["y"] == [earlier.gain.ratio, state.result.gain.ratio]
    assert chart["data"][-1]["x"][0] <= chart["layout"]["shapes"][0]["x0"] + 0.01 < chart["data"][-1]["x"][1]


def test_a_reopened_campaign_shows_its_earlier_result_while_it_runs_and_says_when_that_stands():
    campaign = simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b")))
    gain = campaign.state.result.gain
    assert f"stands until it is bettered: {gain}" in section_text(reopen(campaign), status="running")
    assert re.search(f"{gain.ratio:.2f}x the original.*The earlier result stands", section_text(campaign.run()))


def both_formats(campaign, status="finished"):
    source = sources.Source(campaign.ledger, status, b"")
    return pages.campaign_sections(source), markdown.document(source).replace("`", "")


@pytest.mark.parametrize("bans", [(), ("--x",)])
def test_both_formats_say_whether_the_result_from_before_a_reopening_stands(bans):
    campaign = reopen(simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"))), bans=bans)
    for text in both_formats(campaign, "running"):
        assert ("no longer stands" in text) == bool(bans)
        assert ("unchanged so far" if bans else "from the earlier result") in text


def test_both_formats_say_why_a_kl_over_the_limit_was_allowed():
    def noisy(settings, trial):
        return accuracy_loss(kl=0.015, differed=4)

    campaign = simulate(World({"--x": ["a", "b"]}, lambda s: 2 ** (s["--x"] == "b"), noisy))
    for text in both_formats(campaign):
        assert "two launches of the original differ by 0.015" in text


def test_both_formats_call_a_command_that_has_not_run_yet_only_given():
    for text in both_formats(Campaign(World({})), "running"):
        assert "The command as it was given" in text and "unchanged" not in text


def test_missed_limits_are_advised_on_once():
    world = World({"--x": ["a", "b"]}, options={"goal": Goal(limits={"tpot_p95": "1ms"})})
    for text in both_formats(simulate(world)):
        assert text.count("metric: capacity") == 1


def test_the_index_tells_nothing_tried_from_no_gain():
    assert "nothing tried" in pages.index_section([(campaigns.untried().state, "finished")])
    assert "no gain shown" in pages.index_section([(campaigns.gainless().state, "finished")])


def test_a_steered_campaign_can_be_shown_after_any_event():
    campaign, ledger = campaigns.steered(), Ledger("sim")
    for entry in campaign.entries:
        ledger = fold(ledger, entry)
        if ledger.state.steerings:
            source = sources.Source(ledger, "running", b"")
            assert "How it was steered" in pages.campaign_sections(source)
            assert "How it was steered" in markdown.document(source)


def test_a_campaign_can_be_shown_after_any_event(swept):
    ledger = Ledger("sim")
    for position, entry in enumerate(swept.entries):
        ledger = fold(ledger, entry)
        if position < 30 or position % 7 == 0:
            assert ledger.hashes[-1] in pages.campaign_sections(sources.Source(ledger, "running", b""))


def test_damage_to_what_is_kept_is_not_called_accurate():
    campaign = Campaign(World({}, fault=lambda settings, trial: settings and accuracy_loss()))
    script.launch(campaign, 0, "calibrate")
    script.keep(campaign, {"--precision": "low"})
    assert "Over the limit" in section_text(campaign, status="running")


def test_the_sweep_gives_a_curve_before_and_after(swept):
    before, after = charts.frontier(Facts(swept.state))["data"]
    assert before["text"] == after["text"] == ["1", "4", "16"]
    assert after["y"] == sorted(after["y"]) and after["x"] == sorted(after["x"], reverse=True)
    truth = swept.world.true_speed(swept.handed_back)
    assert after["y"][1] / before["y"][1] == pytest.approx(truth, rel=0.1)
    assert before["x"][1] == pytest.approx(31.25, rel=0.1)  # 15 tokens in three quarters of 0.64 s
    assert "sweep:" not in section_text(swept, "frontier") and "sweep:" in section_text(
        campaigns.gainless(), "frontier"
    )


def test_the_keeps_cover_the_kept_path_and_multiply_to_the_gain_so_far(swept):
    facts = Facts(swept.state)
    assert [node for keep in facts.keeps for node in keep.path] == swept.state.path(swept.state.baseline)
    line = next(trace for trace in charts.gain_over_time(facts)["data"] if trace["mode"] == "lines")
    assert line["y"][-1] == pytest.approx(summary.gain_so_far(swept.state))


@pytest.mark.parametrize(
    ("parents", "lanes"),
    [(lambda n: n - 1, 1), (lambda n: 0, 2), (lambda n: (n - 1) // 2 * 2, 2), (lambda n: (n - 1) // 2, 9)],
    ids=["chain", "fan", "comb", "bush"],
)
def test_500_nodes_need_few_lanes_and_no_line_crosses_a_node(parents, lanes):
    state = Campaign(World({})).state
    for number in range(1, 500):
        state = state.with_node(Node(number, parents(number)))
    places = tree_layout.node_positions(state)
    rows = list(places.values())
    assert len(rows) == 500 and max(place.lane for place in rows) < lanes
    for node in state.nodes[1:]:
        above, own = places[node.parent], places[node.id]
        assert above.row < own.row and all(other.lane > above.lane for other in rows[above.row + 1 : own.row])


def test_the_command_runs_as_it_was_measured_and_names_the_home_folder_only_where_it_must(tmp_path, monkeypatch):
    home = str(tmp_path)
    monkeypatch.setenv("HOME", home)
    words = ("printf", "%s\\n", f"{home}/m", f"{home}x", f"--m={home}/m", f"a {home}/m", "it's", "a\nb", "$(id)")
    line = recipe.serve_command(Campaign(World({}, options={"serve": Serve(command=words, cwd=home)})).state)
    assert line.startswith("cd ~ &&\n") and " ~/m " in line
    printed = subprocess.run(["bash", "-c", line], capture_output=True, text=True, check=True).stdout
    assert printed == "".join(f"{word}\n" for word in words[2:])


def test_a_report_from_an_export_says_how_to_audit_it(swept, tmp_path):
    export = campaigns.exported(swept, tmp_path / "sim.jsonl")
    saving.report(None, str(tmp_path), str(export), json=False)
    page = (tmp_path / "sim.html").read_text()
    assert f"--root {fingerprint(swept.state.started.root_key)}" in page and swept.ledger.hashes[-1] in page
    saving.report(swept.state.spec.name, str(tmp_path), str(export), json=False)
    with pytest.raises(BadInput, match="contains campaign sim, not other"):
        saving.report("other", str(tmp_path), str(export), json=False)
    with pytest.raises(BadInput, match="would replace the export"):
        saving.report(None, str(export), str(export), json=False)


def test_an_edited_export_gets_no_report_and_a_short_one_is_labelled(swept, tmp_path):
    export = campaigns.exported(swept, tmp_path / "sim.jsonl")
    lines = export.read_text().splitlines(keepends=True)
    export.write_text("".join(lines[:20] + lines[21:]))
    with pytest.raises(Failed, match="fails the audit at line 21"):
        saving.report(None, str(tmp_path / "r.html"), str(export), json=False)
    assert not (tmp_path / "r.html").exists()
    export.write_text("".join(lines[:40]))
    assert "Unfinished export: the file stops after 40" in source_text(sources.from_export(str(export)), "top")


def test_a_patch_comes_from_the_exports_artifacts_or_is_said_to_be_missing(tmp_path):
    campaign = campaigns.hostile()
    artifacts = {campaign.state.tasks[0].patch: campaigns.DIFF}
    assert sources.from_export(str(campaigns.exported(campaign, tmp_path / "a", artifacts))).patch == campaigns.DIFF
    section = source_text(sources.from_export(str(campaigns.exported(campaign, tmp_path / "b"))), "recipe")
    assert "needs a patch that is not in this report" in section and "git apply sim.patch && make" in section

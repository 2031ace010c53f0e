"""Whole campaigns that the operator amends on the way."""

import random
from dataclasses import replace

import pytest

from arbor_critic.decide import decide as criticise
from arbor_orchestrator.proof.comparisons import open_comparison
from arbor_schemas import events as e
from arbor_schemas.analysis.evidence import calibrations
from arbor_schemas.analysis.tries import tries
from arbor_schemas.spec import Budget, Goal, Workload
from arbor_schemas.views.campaign_json import campaign_json
from tests.simulation.test_reopening import audited
from tests.support import script
from tests.support.reopening import reopen
from tests.support.sim import Campaign
from tests.support.world import World, accuracy_loss, crash

BEST = {"--batch": "32", "--fused": "on"}
LOSSY = {**BEST, "--precision": "low"}


def world(kl=0.05, **options):
    """Low precision doubles the speed at this KL. `--secret`, which nobody offers, gains a half."""

    def speed(settings):
        batch = {"8": 1, "16": 1.2, "32": 1.4}[settings["--batch"]]
        factors = {("--fused", "on"): 1.2, ("--precision", "low"): 2, ("--secret", "1"): 1.5}
        for setting in settings.items():
            batch *= factors.get(setting, 1)
        return batch

    def fault(settings, trial):
        if settings.get("--secret") == "2":
            return crash("error: invalid value for --secret")
        return accuracy_loss(kl, differed=2) if settings["--precision"] == "low" else None

    knobs = {"--batch": ["8", "16", "32"], "--fused": ["off", "on"], "--precision": ["full", "low"]}
    return World(knobs, speed, fault, noise=0.005, options=options)


def screened(count):
    return lambda state: sum(trial.order.purpose == "screen" and not trial.pending for trial in state.trials) >= count


def launching(purpose):
    return lambda state: any(trial.order.purpose == purpose for trial in state.pending)


def has_kept(state):
    return state.keeps


def proposing_result(state):
    return state.open_proposal and isinstance(state.open_proposal.event, e.ResultProposed)


MOMENTS = [screened(2), launching("confirm"), has_kept, launching("final"), proposing_result]
MOMENT_NAMES = ["searching", "confirming", "kept", "in the final", "before the seal"]
at_any_moment = pytest.mark.parametrize("moment", MOMENTS, ids=MOMENT_NAMES)


def steered(world, moment, budget=40, **steering):
    campaign = Campaign(world, budget).run(until=moment)
    campaign.must("operator", e.CampaignSteered(**steering))
    return campaign.run()


def launched_since_steering(state):
    return list(state.trials[state.steerings[0].first_trial :])


def assert_proved(campaign, settings):
    assert campaign.handed_back == settings
    assert campaign.state.result.gain.ratio == pytest.approx(campaign.world.true_speed(settings), rel=0.03)


@at_any_moment
def test_a_try_is_the_next_screen_and_joins_the_answer(moment):
    campaign = steered(world(), moment, tries=({"--secret": "1"},))
    first = next(trial for trial in launched_since_steering(campaign.state) if trial.order.purpose == "screen")
    assert first.settings["--secret"] == "1"
    assert_proved(campaign, {**BEST, "--secret": "1"})


def test_a_try_before_the_first_launch_follows_calibration():
    campaign = steered(world(), lambda state: True, tries=({"--secret": "1"},))
    assert next(trial.settings for trial in campaign.state.trials if trial.settings) == {"--secret": "1"}


def test_a_try_that_fails_during_the_final_costs_one_launch_and_no_second_final():
    plain = Campaign(world()).run().state
    campaign = steered(world(), launching("final"), tries=({"--secret": "2"},))
    assert_proved(campaign, BEST)
    assert [comparison.purpose for comparison in campaign.state.comparisons].count("final") == 1
    assert campaign.state.result.gain == plain.result.gain
    assert tries(campaign.state)[0].node.outcome == "crashed"
    assert sum("--secret" in trial.settings for trial in campaign.state.trials) == 1


def finals_of(state, node):
    return [other for other in state.comparisons if other.purpose == "final" and other.node == node]


@pytest.mark.parametrize("reopened", [False, True])
def test_a_keep_that_a_rollback_returns_to_gets_no_second_chance_at_a_false_gain(reopened):
    no_gain_but_one = World({"--idle": ["off", "on"]}, lambda settings: 2 if "--secret" in settings else 1, noise=0.05)
    campaign = Campaign(no_gain_but_one, launches=60).run(until=lambda state: len(calibrations(state)) == 2)
    false_keep = script.keep(campaign, {"--idle": "on"})
    campaign.must("orchestrator", open_comparison(campaign.state, "final", false_keep, pairs=3, reason="launches"))
    campaign.must("operator", e.CampaignSteered(tries=({"--secret": "1"},)))
    campaign.run(until=lambda state: state.baseline != false_keep)
    if reopened:
        reopen(campaign.run(), bans=("--secret",))
    else:
        campaign.must("operator", e.CampaignSteered(bans=("--secret",)))
    assert campaign.state.baseline == false_keep
    assert campaign.say("orchestrator", open_comparison(campaign.state, "final", false_keep, 3)) == "already compared"
    assert campaign.run().handed_back == {}
    assert len(finals_of(campaign.state, false_keep)) == 1


def test_a_keep_that_a_rollback_returns_to_still_has_its_proof(tmp_path):
    plain = Campaign(world()).run().state
    campaign = Campaign(world()).run(until=launching("final"))
    campaign.must("operator", e.CampaignSteered(tries=({"--secret": "1"},)))
    campaign.run(until=lambda state: len(state.keeps) > len(plain.keeps))
    campaign.must("operator", e.CampaignSteered(bans=("--secret",)))
    campaign.must("operator", e.StopRequested())
    assert_proved(campaign.run(), BEST)
    assert campaign.state.result.trials == plain.result.trials
    audited(campaign, tmp_path)


def test_a_try_never_takes_the_launches_that_the_proof_needs():
    campaign = Campaign(world(), launches=10).run(until=launching("final"))
    campaign.must("operator", e.CampaignSteered(tries=({"--secret": "1"},)))
    assert campaign.run().state.result.gain.low > 1
    assert tries(campaign.state)[0].obstacle == "the budget had no room for its launch and a proof"


def test_a_try_that_cannot_be_launched_has_its_reason_and_holds_up_no_other():
    asked = ({"--fused": "on"}, {"--batch": "8"}, {"--batch": "64"}, {"--secret": "1"})
    campaign = steered(world(goal=Goal(frozen=("--fused",))), screened(1), tries=asked, bans=("--batch=64",))
    assert [each.obstacle for each in tries(campaign.state)] == [
        "goal.frozen covers --fused on",
        "your own command runs with it already",
        "you banned --batch 64",
        "",
    ]
    assert_proved(campaign, {"--batch": "32", "--secret": "1"})


@at_any_moment
@pytest.mark.parametrize(
    ("ban", "answer"), [("--fused", {"--batch": "32"}), ("--batch=32", {"--batch": "16", "--fused": "on"})]
)
def test_a_ban_is_in_no_later_launch_and_the_rest_of_the_gain_is_proved(moment, ban, answer):
    campaign = steered(world(), moment, bans=(ban,))
    state = campaign.state
    assert not any(state.banned_changes(trial.settings) for trial in launched_since_steering(state))
    assert not any("frozen" in trial.broken_rules for trial in state.trials)
    assert_proved(campaign, answer)


def test_a_step_towards_a_banned_keep_is_not_said_to_be_banned_itself():
    campaign = Campaign(world()).run(until=lambda state: len(calibrations(state)) == 2)
    step = script.add_node(campaign, {"--fused": "on"})
    proposal = script.compare(campaign, script.add_node(campaign, {"--batch": "32"}, parent=step))
    campaign.must("orchestrator", proposal)
    campaign.must("critic", script.approval(proposal))
    campaign.must("operator", e.CampaignSteered(bans=("--batch",)))
    assert campaign.state.nodes[step].reason.startswith("its keep was undone")


def test_a_ban_with_no_budget_left_hands_back_the_original():
    campaign = Campaign(world(), launches=10).run(until=proposing_result)
    campaign.must("operator", e.CampaignSteered(bans=("--batch", "--fused")))
    assert (campaign.run().handed_back, campaign.state.result.gain) == ({}, None)


@at_any_moment
def test_a_looser_limit_reopens_what_was_refused_for_accuracy(moment):
    campaign = steered(world(), moment, max_kl=0.08)
    assert_proved(campaign, LOSSY)
    assert not [motion for motion in campaign.state.motions if motion.status == "accepted"]


def test_a_looser_limit_excuses_no_collapse_under_sustained_load():
    soaked = world(workload=Workload(concurrency=4, requests=4, soak=600))
    collapsing = replace(soaked, retention=lambda settings: 0.2 if settings["--precision"] == "low" else 1)
    campaign = steered(collapsing, has_kept, max_kl=0.08)
    assert "--precision" not in campaign.handed_back
    assert any("soak" in trial.broken_rules for trial in campaign.state.trials)


def test_a_launch_that_a_looser_limit_clears_still_needs_every_check_in_its_confirmation():
    campaign = steered(world(workload=Workload(concurrency=4, requests=4, sweep=(1,), soak=600)), has_kept, max_kl=0.08)
    assert_proved(campaign, LOSSY)
    confirming = [trial for trial in launched_since_steering(campaign.state) if trial.order.purpose == "confirm"]
    checked = next(trial for trial in confirming if trial.settings == LOSSY)
    assert checked.order.thorough and checked.order.sweep and checked.measurement.soak and not checked.rejudged


def test_a_limit_that_is_still_too_tight_reopens_nothing():
    campaign = steered(world(), has_kept, max_kl=0.02)
    assert_proved(campaign, BEST)
    assert not any(trial.rejudged for trial in campaign.state.trials)


@at_any_moment
def test_a_tighter_limit_judges_again_what_had_passed(moment):
    assert Campaign(world(kl=0.007)).run().handed_back == LOSSY
    campaign = steered(world(kl=0.007), moment, max_kl=0.003)
    assert_proved(campaign, BEST)
    assert not any(trial.order.purpose == "reproduce" for trial in campaign.state.trials)


def test_a_review_that_crosses_a_tighter_limit_is_judged_again():
    def lossy_launch_awaits_review(state):
        return any(trial.measurement and "--precision" in trial.settings for trial in state.pending)

    campaign = Campaign(world(kl=0.007)).run(until=lossy_launch_awaits_review)
    [stale] = criticise(campaign.state)
    campaign.must("operator", e.CampaignSteered(max_kl=0.003))
    campaign.must("critic", stale)
    assert (stale.verdict, campaign.run().state.trials[stale.trial].verdict) == ("sound", "harmful")
    assert_proved(campaign, BEST)


@pytest.mark.parametrize("moment", [screened(1), launching("final")])
@pytest.mark.parametrize(
    ("budget", "more"), [(Budget(time=1e6, launches=8), {"launches": 30}), (Budget(time=500), {"seconds": 3600})]
)
def test_more_budget_is_spent_on_the_search(moment, budget, more):
    assert Campaign(world(budget=budget)).run().handed_back != BEST
    assert_proved(steered(world(budget=budget), moment, **more), BEST)


@pytest.mark.parametrize(
    ("steering", "answer"),
    [
        ({"tries": ({"--secret": "1"},)}, {**BEST, "--secret": "1"}),
        ({"bans": ("--fused",)}, {"--batch": "32"}),
        ({"max_kl": 0.08}, LOSSY),
        ({"seconds": 3600, "launches": 5}, BEST),
    ],
)
@pytest.mark.parametrize("moment", [screened(2), launching("final")], ids=["searching", "in the final"])
def test_a_paused_campaign_stays_paused_and_honours_a_steering_once_resumed(moment, steering, answer):
    campaign = Campaign(world()).run(until=moment)
    campaign.must("critic", e.CampaignPaused(evidence=(0,), reason="the disk is full"))
    paused = campaign.state
    campaign.now += 86_400
    campaign.must("operator", e.CampaignSteered(**steering))
    while campaign.critic() or campaign.specialist() or campaign.profiler() or campaign.orchestrator():
        assert (campaign.state.paused, campaign.state.launches) == (paused.paused, paused.launches)
    campaign.now += 86_400
    campaign.must("operator", e.CampaignResumed())
    assert campaign.state.elapsed == paused.elapsed
    assert_proved(campaign.run(), answer)


def random_steering(rng):
    return rng.choice(
        [
            e.CampaignSteered(tries=({"--secret": rng.choice("123")},)),
            e.CampaignSteered(tries=({"--precision": "low", "--batch": "16"},)),
            e.CampaignSteered(bans=(rng.choice(["--fused", "--batch=32", "--precision", "--secret"]),)),
            e.CampaignSteered(max_kl=rng.choice([0.003, 0.01, 0.08])),
            e.CampaignSteered(launches=rng.randint(1, 6)),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_no_run_of_steerings_gives_an_answer_that_breaks_one_or_is_unproved(seed):
    rng = random.Random(seed)
    kl = rng.choice([0.007, 0.05])
    campaign = Campaign(world(kl, goal=Goal(metric=rng.choice(["throughput", "throughput", "frontier"]))), 20, seed)
    for _ in range(6):
        position = campaign.ledger.position + rng.randint(0, 45)
        if campaign.run(until=lambda state, at=position: state.result or campaign.ledger.position >= at).state.result:
            break
        campaign.must("operator", random_steering(rng))
        campaign_json(campaign.state, True, "")
    state = campaign.run().state
    campaign_json(state, None, "")
    for node in (state.result.node, *(state.comparisons[part.comparison].node for part in state.result.parts)):
        settings = state.nodes[node].settings
        assert not state.banned_changes(settings)
        assert "--precision" not in settings or kl <= state.spec.goal.accuracy.max_kl
    if campaign.handed_back:
        assert state.result.gain.ratio == pytest.approx(campaign.world.true_speed(campaign.handed_back), rel=0.03)

"""Ideas that fail at first, and return."""

from arbor_critic.introspection.retries import offer_retries
from arbor_schemas import events as e
from arbor_schemas.actions import Action
from arbor_schemas.settings import describe_region
from tests.support.script import add_node, launch
from tests.support.sim import Campaign, simulate
from tests.support.world import World, crash, with_fields


def test_a_value_that_runs_out_of_memory_returns_smaller():
    oom = crash("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB")
    world = World({"--batch": ["8", "128"]}, lambda s: (int(s["--batch"]) / 8) ** 0.3)
    world.fault = lambda s, _: oom if int(s["--batch"]) > 40 else None
    assert simulate(world).handed_back == {"--batch": "32"}


def test_a_size_that_crashed_among_others_returns_smaller_once_the_others_have_passed():
    world = World({"--batch": ["8", "128"], "--cache": ["1", "4"]})
    world.fault = lambda s, _: crash("torch.OutOfMemoryError: CUDA out of memory") if s["--batch"] == "128" else None
    campaign = Campaign(world).run(until=lambda state: state.reference)
    for settings in {"--batch": "128", "--cache": "4"}, {"--cache": "4"}:
        assert {"--batch": "32"} not in [action.settings for action in campaign.state.actions]
        launch(campaign, add_node(campaign, settings), verdict=None)
        campaign.critic()
    assert {"--batch": "32"} in [action.settings for action in campaign.state.actions]


def test_a_value_that_the_engine_does_not_name_is_forbidden_at_its_third_crash():
    world = World({"--batch": ["8", "128"], "--colour": ["red", "blue", "green"]})
    world.fault = lambda s, _: crash("torch.OutOfMemoryError: CUDA out of memory") if s["--batch"] == "128" else None
    campaign = Campaign(world).run(until=lambda state: state.reference)
    for colour in "blue", "green":
        launch(campaign, add_node(campaign, {"--colour": colour}))
    for others in {}, {"--colour": "blue"}, {"--colour": "green"}:
        assert not campaign.state.motions
        launch(campaign, add_node(campaign, {"--batch": "128", **others}), verdict=None)
        campaign.critic()
    [motion] = campaign.state.motions
    assert (describe_region(motion.event.region), len(motion.event.evidence)) == ("--batch >= 128", 3)


def test_a_change_that_lacks_its_prerequisite_returns_with_it():
    refusal = crash(
        "failed to initialize the context: quantized V cache was requested, but this requires Flash Attention"
    )
    world = World({"--cache-type-v": ["f16", "q8_0"], "--flash-attn": ["off"]})
    world.speed = lambda s: 1.3 if s["--cache-type-v"] == "q8_0" else 1
    world.fault = lambda s, _: refusal if (s["--cache-type-v"], s["--flash-attn"]) == ("q8_0", "off") else None
    assert simulate(world).handed_back == {"--cache-type-v": "q8_0", "--flash-attn": "on"}


def test_an_ignored_flag_is_not_blamed_and_returns_with_what_it_needs():
    world = World({"--turbo": ["off", "on"], "--spool": ["off", "on"]})
    world.speed = lambda s: 1.4 if s["--turbo"] == s["--spool"] == "on" else 0.8 ** (s["--spool"] == "on")
    warning = with_fields(log="warning: --turbo is ignored without --spool")
    world.fault = lambda s, _: warning if (s["--turbo"], s["--spool"]) == ("on", "off") else None
    campaign = Campaign(world)
    only_turbo = Action(key="--turbo", value="on", category="turbo", speedup=0.3)
    wary = Action(key="--spool", value="on", category="spool", speedup=-0.2)
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=(only_turbo, wary)))
    campaign.run()
    assert campaign.state.nodes[1].reason.startswith("--turbo never took effect")
    assert campaign.handed_back == {"--turbo": "on", "--spool": "on"}


def turbo_screened():
    """A screen that awaits its review, in which `--turbo` was ignored for lack of `--spool`."""
    world = World({"--turbo": ["off", "on"], "--spool": ["off", "on"]})
    campaign = Campaign(world).run(until=lambda state: state.reference and state.actions)
    world.fault = lambda *_: with_fields(log="warning: --turbo is ignored without --spool")
    return campaign, launch(campaign, add_node(campaign, {"--turbo": "on"}), verdict=None)


def test_the_prerequisite_does_not_depend_on_the_wording_of_the_finding():
    campaign, number = turbo_screened()
    before = campaign.state
    trial = before.trials[number]
    campaign.critic()
    review = campaign.state.trials[number].review
    reworded = tuple(finding.model_copy(update={"detail": "other words"}) for finding in review.findings)
    [offer] = offer_retries(before, trial.replace(review=review.model_copy(update={"findings": reworded})))
    assert [action.settings for action in offer.actions] == [{"--turbo": "on", "--spool": "on"}]


def test_a_campaign_goes_on_from_a_released_review_whose_finding_has_only_words():
    campaign, number = turbo_screened()
    finding = {"rule": "inert", "detail": "--turbo never took effect: --turbo is ignored without --spool"}
    stored = {"trial": number, "verdict": "sound", "findings": [finding], "inert": ["--turbo"]}
    campaign.must("critic", e.TrialReviewed.model_validate(stored))
    campaign.world.fault = lambda *_: None
    assert campaign.run().state.result.node == 0


def test_a_size_of_zero_that_is_too_small_has_no_milder_value():
    world = World({"--ctx-size": ["512", "0"]})
    campaign = Campaign(world).run(until=lambda state: state.reference)
    world.fault = lambda *_: crash("error: the request exceeds the available context size")
    number = launch(campaign, add_node(campaign, {"--ctx-size": "0"}), verdict=None)
    offers = campaign.state.offers
    campaign.critic()
    assert campaign.state.trials[number].broken_rules == {"invalid_config"}
    assert campaign.state.offers == offers


def test_a_code_path_that_never_ran_is_noticed_and_not_tried_again():
    world = World({"--fused": ["off"]}, fault=lambda *_: with_fields(log="using the plain kernel"))
    campaign = Campaign(world)
    fused = Action(key="--fused", value="on", category="kernel", speedup=0.3, sign="using the fused kernel")
    campaign.must("specialist", e.ActionsOffered(source="playbook", epoch=0, actions=(fused,)))
    [trial] = [trial for trial in campaign.run().state.trials if trial.settings]
    assert (trial.verdict, trial.review.inert) == ("sound", ("--fused",))


def test_a_warning_about_something_else_is_no_sign_of_an_ignored_flag():
    world = World({"--real": ["off", "on"]}, lambda s: 1.4 ** (s["--real"] == "on"))
    world.fault = lambda *_: with_fields(
        log="args: --real on --ignore-eos\n--real-time is ignored\n--old has no effect with --real"
    )
    campaign = simulate(world)
    assert campaign.handed_back == {"--real": "on"}
    assert not any(trial.review.inert for trial in campaign.state.trials)

"""What `arbor steer` makes of the words that it is given, and what it refuses."""

import pytest

from arbor_cli.commands.steering import checks, reading
from arbor_cli.commands.steering.notes import notes
from arbor_cli.view.updates import describe_changes
from arbor_schemas import events as e
from arbor_schemas.actions import Action, Brief
from arbor_schemas.analysis.tries import canonical_settings
from arbor_schemas.capacity import Capacity
from arbor_schemas.errors import BadInput
from arbor_schemas.spec import Goal
from arbor_schemas.survey import Flag, Survey
from tests.support.sim import Campaign, typical_world
from tests.support.world import World

SURVEY = Survey(
    engine="vllm",
    flags=(
        Flag(names=("--max-num-seqs",)),
        Flag(names=("--max-model-len",)),
        Flag(names=("--port",)),
        Flag(names=("--seed",)),
        Flag(names=("--tensor-parallel-size", "-tp")),
        Flag(names=("--kv-cache-dtype",), choices=("auto", "fp8")),
        Flag(names=("--speculative-config",)),
        Flag(names=("--enable-prefix-caching",), negations=("--no-enable-prefix-caching",), takes_value=False),
    ),
    settings={"--max-num-seqs": "64", "--enable-prefix-caching": True, "--tensor-parallel-size": "1"},
    capacity=Capacity(device_flags=("--tensor-parallel-size",)),
)


def read(*tries, bans=(), budget=None, launches=None, max_kl=None):
    return reading.steering(tries, bans, budget, launches, max_kl)


@pytest.fixture(scope="module")
def surveyed():
    state = Campaign(World({}, options={"goal": Goal(frozen=("--max-model-len",))})).state
    return state.replace(surveyed=e.HostSurveyed(survey=SURVEY))


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("--max-num-seqs=256", {"--max-num-seqs": "256"}),
        ("--max-num-seqs 256", {"--max-num-seqs": "256"}),
        ("--max_num_seqs=256", {"--max-num-seqs": "256"}),
        ("--max-num-batched-tokens=16384", {"--max-num-batched-tokens": "16384"}),
        ("-tp 2", {"--tensor-parallel-size": "2"}),
        ("--seed -1", {"--seed": "-1"}),
        ("--no-enable-prefix-caching", {"--enable-prefix-caching": False}),
        ("--enable-prefix-caching=false", {"--enable-prefix-caching": False}),
        ("VLLM_ATTENTION_BACKEND=FLASHINFER", {"env:VLLM_ATTENTION_BACKEND": "FLASHINFER"}),
        ("TOKENIZERS_PARALLELISM=false", {"env:TOKENIZERS_PARALLELISM": "false"}),
        ("-DGGML_NATIVE=ON", {"build:GGML_NATIVE": "ON"}),
        ("--speculative-config.method=ngram", {"--speculative-config.method": "ngram"}),
        ('--speculative-config {"method": "ngram"}', {"--speculative-config": '{"method": "ngram"}'}),
        ("--fast A=1 --name 'a b'", {"--fast": True, "env:A": "1", "--name": "a b"}),
    ],
)
def test_a_setting_is_read_as_people_type_it(surveyed, text, settings):
    [written] = read(text).tries
    assert canonical_settings(surveyed, written) == settings


def test_bans_are_stored_as_goal_frozen_has_them():
    assert read(bans=["--a", "--b 2", "C=1", "D", "--a", "--e --f=3"]).bans == (
        "--a",
        "--b=2",
        "C=1",
        "D",
        "--e",
        "--f=3",
    )


@pytest.mark.parametrize(
    "text",
    [
        "--api-key=hunter2hunter2",
        "--api-key hunter2hunter2",
        "HF_TOKEN=hunter2hunter2",
        "PGPASS=hunter2hunter2",
        "--url=https://me:hunter2hunter2@example.com",
        '--config={"api_key": "hunter2hunter2"}',
        "hf_hunter2hunter2hunter2hunter2hunter2",
    ],
)
def test_a_secret_is_refused_and_not_repeated(text):
    for options in {"tries": [text], "bans": []}, {"tries": [], "bans": [text]}:
        with pytest.raises(BadInput, match="secret") as refusal:
            reading.steering(**options, budget=None, launches=None, max_kl=None)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "text", ["", "--json", "256", "NAME", "--a=", "--a 1 2", "--a 'b", "--a=1 --a=2", "--a=1\n--b", "--a=${B}"]
)
def test_what_is_no_setting_is_refused(text):
    with pytest.raises(BadInput, match="--try"):
        read(text)


@pytest.mark.parametrize(
    "options", [{}, {"budget": "1"}, {"budget": "0s"}, {"launches": 0}, {"max_kl": -1}, {"max_kl": float("nan")}]
)
def test_a_steering_must_change_something_by_a_sound_amount(options):
    with pytest.raises(BadInput):
        read(**options)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (read("--max-num-seq=8"), "no flag --max-num-seq; did you mean --max-num-seqs"),
        (read("--max-num-seqs"), "takes a value"),
        (read("--max-num-seqs=64.0"), "your own command runs with it"),
        (read("--enable-prefix-caching=2"), "is a switch"),
        (read("--kv-cache-dtype=fp4"), "choose from auto, fp8"),
        (read("--max-model-len=512"), "goal.frozen covers"),
        (read("-tp=2"), "number of devices"),
        (read("--port=1"), "address and devices"),
        (read("CUDA_VISIBLE_DEVICES=1"), "address and devices"),
        (read("patch:1-mine"), "patches of tasks"),
        (read("-DGGML_NATIVE=ON"), "needs serve.source"),
        (read("--seed=1", bans=["--seed"]), "you banned"),
        (read(bans=["--kv-cache-type"]), "did you mean --kv-cache-dtype"),
        (read(bans=["--kv-cache-dtype=fp4"]), "choose from auto, fp8"),
        (read(bans=["seed"]), "did you mean --seed"),
        (read(bans=["--max-num-seqs=64"]), "your own command runs with it"),
    ],
)
def test_what_could_not_be_honoured_is_refused_with_its_reason(surveyed, event, reason):
    with pytest.raises(BadInput, match=reason):
        checks.refuse_if_unfit(surveyed, event)


def test_a_campaign_that_is_stopping_takes_a_ban_and_no_try(surveyed):
    stopping = surveyed.replace(stop=e.StopRequested())
    checks.refuse_if_unfit(stopping, read(bans=["--seed"]))
    with pytest.raises(BadInput, match="is stopping"):
        checks.refuse_if_unfit(stopping, read("--seed=1"))


def test_the_notes_say_what_a_steering_undoes_and_reopens():
    campaign = Campaign(typical_world()).run(until=lambda state: state.keeps)
    before = campaign.state
    with pytest.raises(BadInput, match="it is forbidden: accuracy"):
        checks.refuse_if_unfit(before, read("--precision=low"))

    event = read("--precision=low", bans=["--fused=on", "--fussed"], max_kl=0.5)
    checks.refuse_if_unfit(before, event)
    campaign.must("operator", event)
    told = notes(before, campaign.state, event, is_running=False)
    for words in "Now within the limit", "Rolled back", "sets --fussed", "launched before", "arbor resume sim":
        assert words in "\n".join(told)
    campaign.critic()
    assert notes(before, campaign.state, event, is_running=False) == told


def test_a_banned_prerequisite_that_the_original_meets_is_not_announced_as_a_change():
    campaign = Campaign(typical_world())
    campaign.must("operator", read(bans=["--fused"]))
    before = campaign.state
    action = Action(key="--batch", value="16", needs={"--fused": "off"}, category="batch")
    campaign.must("orchestrator", e.NodeOpened(node=1, parent=0, brief=Brief(actions=(action,))))
    assert describe_changes(before, campaign.state) == ["Trying #1 --batch 16"]

"""What the peers are given, and how two tuners are compared."""

import math

import pytest

from arbor_schemas.actions import Action
from benchmarks.headline.figures import ratio_over_runs
from benchmarks.headline.peers import Knobs


def action(key, value, **needs):
    return Action(key=key, value=value, category="any", needs={f"--{name}": on for name, on in needs.items()})


@pytest.fixture
def knobs():
    actions = [action("--batch", size) for size in ("1024", "128", "512")]
    actions += [action("--slots", "8", unified=True), action("--cache", "q8_0")]
    return Knobs(actions, in_force={"--batch": "512", "--cache": "f16"})


def test_a_knob_of_numbers_is_ordered_around_its_default_if_that_is_known(knobs):
    assert knobs.ordered == {"--batch": ["128", "512", "1024"]}
    assert knobs.knobs["--cache"] == ["f16", "q8_0"]


def test_the_defaults_are_the_original_and_a_value_brings_what_it_needs(knobs):
    assert knobs.settings(knobs.defaults) == {}
    assert knobs.settings(knobs.defaults | {"--slots": "8"}) == {"--slots": "8", "--unified": True}


def test_the_interval_between_tuners_covers_the_spread_of_their_runs():
    ours = [2 * math.exp(offset) for offset in (-0.1, 0, 0.1)]
    theirs = [math.exp(offset) for offset in (-0.1, 0, 0.1)]
    margin = math.exp(2.776 * 0.1 * math.sqrt(2 / 3))  # Student's t, with 4 degrees of freedom
    assert ratio_over_runs(ours, theirs) == pytest.approx((2, 2 / margin, 2 * margin), rel=1e-3)

"""Which keys a campaign file has, and what was meant by one that it has not."""

from typing import Any

from arbor_cli.campaign_file.problems import Place, Problem, choose_from, dotted, nearest
from arbor_schemas.spec import Accuracy, Budget, Goal, Knob, Models, Serve, Spec, Workload

SECTIONS: dict[Place, list[str]] = {
    (): list(Spec.model_fields),
    ("serve",): list(Serve.model_fields),
    ("workload",): list(Workload.model_fields),
    ("goal",): list(Goal.model_fields),
    ("goal", "accuracy"): list(Accuracy.model_fields),
    ("models",): list(Models.model_fields),
    ("budget",): list(Budget.model_fields),
}


def known_fields(data: object, place: Place = ()) -> dict[str, Any]:
    """The file with every key checked, and without those that were left empty."""
    keys = SECTIONS.get(place, list(Knob.model_fields))
    if not isinstance(data, dict):
        raise Problem(place, f"expected `key: value` pairs, with keys from {', '.join(keys)}")
    for key in data:
        if key not in keys:
            raise Problem((*place, key), _unknown(key, place, keys))
    return {key: _field(value, (*place, key)) for key, value in data.items() if value is not None}


def _field(value: object, place: Place) -> object:
    if place != ("knobs",):
        return known_fields(value, place) if place in SECTIONS else value
    if not isinstance(value, list):
        raise Problem(place, "expected a list, with items such as - {flag: --batch, values: [8, 16]}")
    return [known_fields(knob, (*place, index)) for index, knob in enumerate(value)]


def _unknown(key: str, place: Place, keys: list[str]) -> str:
    elsewhere = [name for names in SECTIONS.values() for name in names]
    guess = nearest(key, keys + elsewhere)
    if guess is None or guess in keys:
        return f"unknown key; {choose_from(key, keys)}"
    homes = [dotted((*section, guess)) for section, names in SECTIONS.items() if guess in names]
    return f"unknown key here; did you mean {' or '.join(homes)}? Check its section and its indentation"

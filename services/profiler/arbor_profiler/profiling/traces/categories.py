"""What kind of work a kernel does, by its name."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from pydantic import TypeAdapter
from ruamel.yaml import YAML

from arbor_schemas.profiles import Category, Profile

_ARGUMENTS = re.compile(r"<[^<>]*>|(?<=\w)\([^()]*\)")
_MAX_NAME_LENGTH = 4000
_F16_DOT = "ggml_vec_dot_f16"  # llama.cpp's, for F16 weights and for an F16 KV cache alike
_MIN_WEIGHT_SHARE = 0.01  # by bytes; fewer F16 weights take no time to speak of


def category(name: str) -> Category:
    """The function's own name decides. Its arguments count only where it is generic, as `cutlass::Kernel<Gemm>` is."""
    name = name[:_MAX_NAME_LENGTH].lower()
    for text in (_without_arguments(name), name):
        for kind, pattern in _rules():
            if pattern.search(text):
                return kind
    return "other"


def for_weights(profile: Profile, weight_types: Mapping[str, float]) -> Profile:
    """Settles what a name alone cannot: without F16 weights, llama.cpp's F16 dot products are attention's."""
    dots = [kernel for kernel in profile.kernels if kernel.name.startswith(_F16_DOT)]
    if not dots:
        return profile
    if not weight_types or weight_types.get("F16", 0) >= _MIN_WEIGHT_SHARE:
        note = f"{_F16_DOT} counts as gemm, but attention over an F16 KV cache calls it too."
        return profile.model_copy(update={"note": f"{profile.note} {note}".strip()})
    shares = defaultdict(float, profile.categories)
    for dot in dots:
        shares[dot.category] -= dot.share
        shares["attention"] += dot.share
    kernels = (each.model_copy(update={"category": "attention"}) if each in dots else each for each in profile.kernels)
    categories = {name: share for name, share in sorted(shares.items(), key=lambda item: -item[1]) if share > 1e-9}
    return profile.model_copy(update={"kernels": tuple(kernels), "categories": categories})


def _without_arguments(name: str) -> str:
    """Removes template and function arguments, the innermost first."""
    removed = 1
    while removed:
        name, removed = _ARGUMENTS.subn("", name)
    return name


@cache
def _rules() -> list[tuple[Category, re.Pattern[str]]]:
    data = YAML(typ="safe").load((files(__package__) / "categories.yaml").read_text())
    rules = TypeAdapter(list[dict[Category, list[str]]]).validate_python(data)
    return [(kind, re.compile("|".join(patterns))) for rule in rules for kind, patterns in rule.items()]

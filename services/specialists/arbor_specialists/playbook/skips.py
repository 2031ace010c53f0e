"""Why a playbook's value does not apply to a host, an engine release or a workload."""

from collections.abc import Iterator
from typing import NamedTuple

from arbor_schemas.settings import BUILD, ENV, Settings, Value, describe
from arbor_schemas.spec import Workload
from arbor_schemas.survey import Survey
from arbor_specialists.playbook import matching
from arbor_specialists.playbook.entries import Entry, Option
from arbor_specialists.playbook.facts import collect_facts

# What the user can give a campaign to meet a condition, or to fill in a value.
_INPUTS = {
    "dataset = true": "your own prompts, as workload.dataset",
    "shared_prefixes = true": "workload.dataset or workload.shared_prefix",
    **dict.fromkeys(("checkpoint", "checkpoint_4bit"), "a quantized checkpoint under serve.checkpoints"),
    **dict.fromkeys(("draft_model", "eagle", "eagle3"), "a draft model under serve.draft_models"),
}
_CONDITIONS_IN_WORDS = {
    "device = cpu": "a CPU",
    "device != cpu": "a GPU",
    "device = cuda": "an NVIDIA GPU",
    "device = rocm": "an AMD GPU",
    "tp > 1": "tensor parallelism",
    "gpu_offload = true": "a GPU",
    "gpu_offload = false": "a CPU",
    "moe = true": "a mixture of experts",
    "mla = true": "a model with latent attention",
    "mla = false": "a model without latent attention",
    "mtp = true": "a model with layers for multi-token prediction",
    "quantized = true": "a quantized model",
    "quantized = false": "a model that is not quantized",
    "speculating = false": "a command without speculation",
    "strict_accuracy = false": "a looser goal.accuracy.max_kl",
    "tpot_goal = true": "a goal or a limit on TPOT",
    "chooses_loads = true": "a goal of capacity or frontier",
    "rate = true": "a workload with a rate",
    "exceeds_gpus = true": "a model that is too large for the GPUs",
}


class Skip(NamedTuple):
    key: str
    value: Value | None  # None where no value follows from the command and the host
    rule: str  # `docs/plan.md` lists them
    reason: str  # completes "it ..."

    @property
    def name(self) -> str:
        return describe({self.key: True if self.value is None else self.value})


def inapplicable(entries: tuple[Entry, ...], survey: Survey, workload: Workload, kept: Settings) -> Iterator[Skip]:
    """One for each option that gives no action. Several may have the same value, so the nearest misses come first."""
    facts = collect_facts(survey, workload, kept)
    options = [(entry, option) for entry in entries for option in matching.options(entry, survey)]
    for entry, option in sorted(options, key=lambda pair: len(matching.lacking(pair[0], pair[1], facts))):
        if cause := _cause(entry, option, survey, facts):
            name = matching.fact_name(option.value)
            yield Skip(survey.canonical(entry.key), facts.get(name) if name else option.value, *cause)


def _cause(entry: Entry, option: Option, survey: Survey, facts: Settings) -> tuple[str, str] | None:
    """An input is named only if nothing else is lacking, so that giving it does bring the action."""
    lacking = matching.lacking(entry, option, facts)
    if beyond_user := [item for item in lacking if item not in _INPUTS]:
        return "condition", _explain(beyond_user, facts)
    if lacking:
        return "input", f"needs {', and '.join(_INPUTS[item] for item in lacking)}"
    for key, value in matching.to_action(entry, option, survey, facts).settings.items():
        if not matching.engine_accepts(survey, key, value):
            return "engine", _why_refused(survey, key, value, is_own=key == survey.canonical(entry.key))
    return None


def _explain(lacking: list[str], facts: Settings) -> str:
    """One plain fact, such as the kind of device, is reason enough."""
    if plain := [_CONDITIONS_IN_WORDS[item] for item in lacking if item in _CONDITIONS_IN_WORDS]:
        return f"is for {plain[0]}"
    if conditions := [_with_actual_value(item, facts) for item in lacking if " " in item]:
        return f"is for {' and '.join(conditions)}"
    return "has no further value that fits this command, model and host"


def _with_actual_value(condition: str, facts: Settings) -> str:
    key, operator, wanted = condition.split(maxsplit=2)
    if key.startswith("-") and (operator, wanted) == ("=", "false"):
        return f"a command without {key}"
    if name := matching.fact_name(wanted):
        wanted = str(facts.get(name, name))
    actual = facts.get(key, False)
    here = actual if isinstance(actual, str) else "set" if actual else "not set"
    return f"{key} {operator} {wanted.replace('|', ' or ')} (here: {here})"


def _why_refused(survey: Survey, key: str, value: Value, is_own: bool) -> str:
    if key.startswith(BUILD):
        return "is tried only if the build of serve.source turns out to have that option"
    if not survey.flags and not key.startswith(ENV):
        return "is not known to exist, since the engine's flags could not be listed"
    release = f"{survey.engine} {survey.version}".strip()
    return f"is not in {release}" if is_own else f"needs {describe({key: value})}, which is not in {release}"

"""How a campaign's start is stored, so that a specialist of format 1 can still join it.

Format 1 ignores an event's unknown fields, but refuses a spec that has one, and with it the whole campaign. So the
fields that the spec has gained are stored only where they are in use. Their defaults can therefore never change.
"""

from typing import Any

from arbor_schemas.spec import Budget, Spec

_ADDED_FIELDS = {
    "serve": ("share_devices", "checkpoints", "draft_models"),
    "workload": ("sampling", "ignore_eos", "soak"),
    "goal": ("allow",),
    "models": ("effort", "prices"),
}


def store_spec(spec: Spec) -> dict[str, Any]:
    """The start's fields that hold it. `ignore_eos` lies beside it, since a dataset can set that unasked."""
    in_use = spec.model_dump(exclude_defaults=True)
    left_out = {section: set(names).difference(in_use.get(section, ())) for section, names in _ADDED_FIELDS.items()}
    left_out["workload"].add("ignore_eos")
    left_out["budget"] = _implied_model_limits(spec.budget)
    return {"spec": spec.model_dump(mode="json", exclude=left_out), "ignore_eos": spec.workload.ignore_eos}


def restore_spec(body: object) -> object:
    """Puts `ignore_eos` back into the spec of a stored start."""
    match body:
        case {"ignore_eos": bool(ignore_eos), "spec": {"workload": dict(workload), **sections}, **fields}:
            return {**fields, "spec": {**sections, "workload": {**workload, "ignore_eos": ignore_eos}}}
    return body


def _implied_model_limits(budget: Budget) -> set[str]:
    """`llm_tokens` alone means no limit in dollars, so the default in dollars is left out only together with it."""
    if budget.llm_dollars is None:
        return {"llm_dollars"}
    default = Budget()
    is_default = (budget.llm_tokens, budget.llm_dollars) == (default.llm_tokens, default.llm_dollars)
    return {"llm_tokens", "llm_dollars"} if is_default else set()

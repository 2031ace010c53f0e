"""What a campaign would try: before it starts, and when actions are offered to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from arbor_cli.view import wording
from arbor_schemas.actions import Action
from arbor_schemas.events import ActionsOffered
from arbor_schemas.settings import Value, describe
from arbor_schemas.views.plan import Device, Launches, Plan, PlannedAction, SkippedAction

_GIB = 2**30
_NOTABLE_RISK = 0.15
_SYMPTOMS = {
    "full_cache": "the KV cache fills up",
    "queue": "requests wait",
    "shared_prefixes": "prompts share prefixes",
    "accepted_drafts": "most drafts are accepted",
    "rejected_drafts": "most drafts are rejected",
}


def plan_lines(plan: Plan) -> Iterator[str]:
    server = " ".join(filter(None, (plan["engine"], plan["version"], plan["model"])))
    yield f"Plan for {plan['name']} ({server}). Nothing was launched."
    sections = {
        "Devices": _device_lines(plan["devices"], plan["budget"]),
        "Actions, the most promising first": _action_lines(plan),
        "Skipped": _skipped_lines(plan["skipped"]),
        "Budget": _budget_lines(plan["budget"]),
        "Notes": iter(plan["notes"]),
    }
    for title, section in sections.items():
        if lines := [f"  {line}" for line in section]:
            yield from ("", title, *lines)


def offer_lines(offer: ActionsOffered, earlier: Sequence[Action]) -> Iterator[str]:
    """Names the actions that were not on offer before, with a line for each setting."""
    known = {action.name for action in earlier}
    new = {action.name: action for action in offer.actions if action.name not in known}
    if len(new) == 1:
        yield f"The {offer.source} suggests {next(iter(new))}"
    elif new:
        values_by_key = defaultdict[str, dict[Value, None]](dict)  # each inner dict is an ordered set
        for action in new.values():
            values_by_key[action.key][action.value] = None
        yield f"The {offer.source} suggests {wording.count(len(new), 'change')}:"
        for key, values in values_by_key.items():
            yield f"  {', '.join(describe({key: value}) for value in values)}"


def _device_lines(devices: Sequence[Device], budget: Launches) -> Iterator[str]:
    if not devices:
        yield "Unknown until a profiler offers them."
    alike = defaultdict[tuple[str | None, str], list[Device]](list)
    for device in devices:
        alike[device["profiler"], _device_use(device)].append(device)
    for (profiler, use), group in alike.items():
        first = group[0]
        product = f"{first['name'] or first['kind']}, {first['memory'] / _GIB:.0f} GiB"
        numbers = ", ".join(device["number"] for device in group if device["number"])
        line = f"GPU {numbers} ({product}): {use}" if numbers else product
        yield f"{profiler}: {line}" if profiler else line
    if budget["devices_per_launch"] and budget["side_by_side"] and devices[0]["number"]:
        taken = wording.count(budget["devices_per_launch"], "GPU")
        yield f"A launch takes {taken}, and {wording.launches(budget['side_by_side'])} can run at a time."


def _device_use(device: Device) -> str:
    if device["occupied"]:
        return "shared with other programs" if device["usable"] else "left alone, since other programs are on it"
    return "idle, and may be used" if device["usable"] else "idle"


def _action_lines(plan: Plan) -> Iterator[str]:
    actions = plan["actions"]
    if not actions:
        yield "None is known." if plan["survey"] == "none" else "None: list this server's options under `knobs`."
        return
    width = len(str(len(actions)))
    explained = set()
    for rank, action in enumerate(actions, 1):
        remarks = "; ".join(_remarks(action))
        yield f"{rank:>{width}}. {action['name']}" + (f"  [{remarks}]" if remarks else "")
        details = ["" if action["why"] in explained else action["why"]]
        details += [f"Earlier: {action['lesson']}"] if action["lesson"] and action["lesson"] != action["why"] else []
        yield from (f"{'':{width}}    {detail}" for detail in details if detail)
        explained.add(action["why"])
    yield "A launch may combine several, and each result ranks the rest anew."
    if any(action["waits_for"] for action in actions):
        yield "An action that waits is tried early only if the original's profile shows that, and otherwise later."
    if plan["knowledge"]:
        campaigns = [f"{name} ({similarity:.0%} similar)" for name, similarity in plan["knowledge"].items()]
        yield f"The order uses what earlier campaigns learned: {', '.join(campaigns)}."


def _remarks(action: PlannedAction) -> Iterator[str]:
    if condition := action["waits_for"]:
        signs = [f"{condition['target']} takes {condition['share']:.0%} of the time"] if condition["target"] else []
        signs += [_SYMPTOMS[condition["symptom"]]] if condition["symptom"] else []
        yield f"waits to see if {' or '.join(signs)}"
    if action["accuracy_risk"] >= _NOTABLE_RISK:
        yield f"{action['accuracy_risk']:.0%} risk to accuracy"
    if action["crash_risk"] >= _NOTABLE_RISK:
        yield f"{action['crash_risk']:.0%} risk of a crash"


def _skipped_lines(skipped: Sequence[SkippedAction]) -> Iterator[str]:
    """What the user can do nothing about comes last."""
    by_reason = defaultdict[str, list[str]](list)
    for skip in sorted(skipped, key=lambda skip: (skip["rule"] == "condition", skip["rule"] == "in_force")):
        by_reason[skip["reason"]].append(skip["name"])
    for reason, names in by_reason.items():
        yield f"{', '.join(names)}: {'it' if len(names) == 1 else 'each'} {reason}."


def _budget_lines(budget: Launches) -> Iterator[str]:
    given = f"{wording.duration(budget['seconds'])} and {wording.launches(budget['max_launches'])}"
    if budget["launch_seconds"] is None:
        yield "How long a launch takes is unknown until the first one; arbor bench would time it."
        amount = "at most"
    else:
        caveat = "" if budget["same_setup"] else ", which had another command, workload or goal"
        seconds = wording.duration(max(1, budget["launch_seconds"]))
        yield f"A launch takes about {seconds}, going by campaign {budget['timed_in']}{caveat}."
        amount = "about"
    if not budget["search"]:
        short_of = "budget.time" if budget["limited_by"] == "time" else "budget.launches"
        yield f"{given} are too little to try a change and prove it: raise {short_of}."
        return
    yield (
        f"{given} buy {amount} {wording.launches(budget['launches'])}: {budget['calibration']} to calibrate, "
        f"{budget['search']} to search, and {budget['proof']} to prove a gain."
    )
    if budget["launch_seconds"] is None:
        each = wording.duration(max(1, budget["seconds"] / budget["launches"]))
        yield f"One after another, that many fit only if each takes under {each}."
    else:
        yield f"The {budget['limited_by']} would run out first."
    yield "A small gain, or a noisy host, moves launches from the search to the proof."

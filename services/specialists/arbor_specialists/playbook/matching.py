"""Turns a playbook's entries into the actions that apply to one host, engine release and workload."""

from collections.abc import Iterator

from arbor_schemas.actions import Action
from arbor_schemas.settings import BUILD, ENV, Condition, Settings, Value
from arbor_schemas.spec import Workload
from arbor_schemas.survey import Survey
from arbor_specialists.playbook.entries import Entry, Option
from arbor_specialists.playbook.facts import collect_facts

_BOOLEANS = {"true": True, "false": False}


def actions(
    entries: tuple[Entry, ...], survey: Survey, workload: Workload, kept: Settings | None = None
) -> list[Action]:
    """Conditions see the changes `kept` so far, so one keep can enable further actions."""
    facts = collect_facts(survey, workload, kept or {})
    by_name: dict[str, Action] = {}
    for entry in entries:
        for option in options(entry, survey):
            if lacking(entry, option, facts):
                continue
            action = to_action(entry, option, survey, facts)
            if all(engine_accepts(survey, key, value) for key, value in action.settings.items()):
                by_name.setdefault(action.name, action)
    return list(by_name.values())


def actions_with_follow_ups(
    entries: tuple[Entry, ...], survey: Survey, workload: Workload, kept: Settings
) -> list[Action]:
    """The actions that apply now, and then the actions that each of them would enable, with it as a prerequisite."""
    direct = actions(entries, survey, workload, kept)
    offered = {(action.key, action.value) for action in direct}
    tested_keys = _keys_in_conditions(entries) | {survey.facts.get("tp_flag")}
    follow_ups = []
    for enabler in direct:
        if tested_keys.isdisjoint(enabler.settings):
            continue
        for action in actions(entries, survey, workload, kept | enabler.settings):
            if (action.key, action.value) not in offered and action.key not in enabler.settings:
                follow_ups.append(action.model_copy(update={"needs": enabler.settings | action.needs}))
    return direct + follow_ups


def options(entry: Entry, survey: Survey) -> Iterator[Option]:
    """A value such as `$checkpoint` becomes one option for each model of that kind that the user named."""
    models_by_value: dict[Value, tuple[str, ...]] = {f"${kind}": names for kind, names in survey.named_models.items()}
    for option in entry.values:
        if option.value in models_by_value:
            yield from (option.model_copy(update={"value": name}) for name in models_by_value[option.value])
        else:
            yield option


def _keys_in_conditions(entries: tuple[Entry, ...]) -> set[str]:
    conditions: list[str] = []
    for entry in entries:
        conditions += entry.when
        for option in entry.values:
            conditions += option.when
    return {condition.split()[0] for condition in conditions}


def lacking(entry: Entry, option: Option, facts: Settings) -> list[str]:
    """The conditions that do not hold, and then the names of the facts that a value needs and that are unknown."""
    referenced = [fact_name(value) for value in (option.value, *entry.needs.values())]
    unmet = [condition for condition in entry.when + option.when if not _holds(condition, facts)]
    return unmet + [name for name in referenced if name and name not in facts]


def _holds(condition: str, facts: Settings) -> bool:
    """A condition reads `key operator value`, where `|` separates alternative values."""
    key, operator, alternatives = condition.split(maxsplit=2)
    for text in alternatives.split("|"):
        value = facts.get(text[1:], False) if fact_name(text) else _BOOLEANS.get(text, text)
        if Condition.model_validate({"key": key, "operator": operator, "value": value}).holds(facts):
            return True
    return False


def fact_name(value: Value) -> str | None:
    """The name in `$name`."""
    name = value[1:] if isinstance(value, str) and value.startswith("$") else ""
    return name if name.isidentifier() else None


def _substitute(value: Value, facts: Settings) -> Value:
    name = fact_name(value)
    return facts[name] if name else value


def to_action(entry: Entry, option: Option, survey: Survey, facts: Settings) -> Action:
    return Action(
        key=survey.canonical(entry.key),
        value=_substitute(option.value, facts),
        needs={survey.canonical(key): _substitute(value, facts) for key, value in entry.needs.items()},
        category=entry.category,
        domain=entry.domain,
        why=entry.why,
        **(entry.action_fields() | option.action_fields()),
    )


def engine_accepts(survey: Survey, key: str, value: Value) -> bool:
    """Whether the installed engine allows the setting, as far as the survey can tell."""
    if key.startswith(ENV):
        name = key.removeprefix(ENV)
        defined = str(survey.facts.get("variables", "")).split()
        belongs_to_library = not name.startswith(f"{survey.engine.upper()}_")
        return belongs_to_library or not defined or name in defined
    if key.startswith(BUILD):
        return key in survey.settings
    if not key.startswith("-"):
        return True
    flag = survey.flag(key.partition(".")[0])  # what follows a dot names a field of the flag's JSON
    if flag is None or flag.takes_value == isinstance(value, bool):
        return False
    return not flag.choices or value in flag.choices

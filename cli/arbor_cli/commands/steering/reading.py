"""From what was typed after `arbor steer` to its event. No message repeats a value: it might be a secret."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence

from arbor_cli.campaign_file.secrets import redact
from arbor_cli.commands.campaign.resuming import more_budget
from arbor_schemas.errors import BadInput
from arbor_schemas.events import CampaignSteered
from arbor_schemas.secrets import holds_secret, may_be_secret
from arbor_schemas.settings import BUILD, ENV, Settings, Value, as_number

_MAX_LENGTH = 2000  # of one option's text
_MAX_OPTIONS = 32  # so that they fit in one event

_NAME = re.compile(r"--?[A-Za-z][\w.:-]*|[A-Za-z_]\w*|(env|build|prepare|patch):[\w.-]+")
_WITH_JSON = re.compile(r"(--?[\w.-]+)[= ] *([{\[].*[}\]])")  # which a shell's rules would strip of its quotes
_OWN_OPTIONS = ("--try", "--ban", "--budget", "--launches", "--max-kl", "--json", "--help")
_FORMS = "write --flag, --flag=value or NAME=value"


def steering(
    tries: Sequence[str], bans: Sequence[str], budget: str | None, launches: int | None, max_kl: float | None
) -> CampaignSteered:
    if len(tries) + len(bans) > _MAX_OPTIONS:
        raise BadInput(f"give at most {_MAX_OPTIONS} settings to try or to ban at a time")
    if max_kl is not None and not (math.isfinite(max_kl) and max_kl >= 0):
        raise BadInput("--max-kl: give a number that is at least 0, such as 0.02")
    added = more_budget(budget, launches) or CampaignSteered()
    event = CampaignSteered(
        seconds=added.seconds,
        launches=added.launches,
        max_kl=max_kl,
        tries=tuple(map(_try, dict.fromkeys(tries))),
        bans=tuple(dict.fromkeys(_ban(*setting) for text in bans for setting in _settings("--ban", text))),
    )
    if event == CampaignSteered():
        raise BadInput("say what to change: --try SETTING, --ban SETTING, --budget 1h, --launches N or --max-kl X")
    return event


def _try(text: str) -> Settings:
    """Several settings in one text are launched together."""
    settings = Settings()
    for name, value in _settings("--try", text):
        key = name if name.startswith("-") or ":" in name else ENV + name
        if key in settings:
            raise BadInput(f"--try: {name} is there twice; give each value a --try of its own")
        if value is True and key.startswith(ENV):
            raise BadInput(f"--try: a variable needs a value; {_FORMS}")
        settings[key] = value
    return settings


def _ban(name: str, value: Value) -> str:
    return name if value is True else f"{name}={value}"


def _settings(option: str, text: str) -> list[tuple[str, Value]]:
    if not text.strip() or text in _OWN_OPTIONS:
        raise BadInput(f"{option} needs a setting; {_FORMS}")
    if len(text) > _MAX_LENGTH or not text.isprintable():
        raise BadInput(f"{option}: give one line of at most {_MAX_LENGTH} characters")
    settings = list(_split(option, text.strip()))
    if redact(text) != text or any(_is_secret(name, value) for name, value in settings):
        raise BadInput(f"{option}: that looks like a secret, and the log keeps every steering for ever")
    if not all(_NAME.fullmatch(name) for name, _ in settings):
        raise BadInput(f"{option}: that is not a setting; {_FORMS}")
    if "${" in text:
        raise BadInput(f"{option}: give the value itself, and not a reference to a variable")
    return [(re.sub(r"^-D(?=[A-Z_]{2})", BUILD, name), value) for name, value in settings]


def _split(option: str, text: str) -> Iterator[tuple[str, Value]]:
    if with_json := _WITH_JSON.fullmatch(text):
        yield with_json[1], with_json[2]
        return
    try:
        words = shlex.split(text)
    except ValueError:
        raise BadInput(f"{option}: a quote is not closed") from None
    while words:
        name, has_value, value = words.pop(0).partition("=")
        if has_value and not value:
            raise BadInput(f"{option}: nothing follows the =; {_FORMS}")
        if has_value:
            yield name, value
        elif name.startswith("-") and words and _is_value(words[0]):
            yield name, words.pop(0)
        else:
            yield name, True


def _is_value(word: str) -> bool:
    is_setting = word.startswith("-") or re.match(r"[A-Z_][A-Z0-9_]*=", word)
    return not is_setting or as_number(word) is not None


def _is_secret(name: str, value: Value) -> bool:
    if isinstance(value, bool):
        return False
    return holds_secret(name, value) if name.startswith("-") else may_be_secret(name.removeprefix(ENV), value)

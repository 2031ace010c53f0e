"""What a secret looks like: by the name that it is given under, or by its own shape."""

import re

UNSEEN = "?"  # stands for a value that is not at hand

_LOCATION = re.compile(r"(file|path|dir|url)$")
_SURE = re.compile(r"secret|passw(or)?d|passphrase|api_?(key|token)|(access|auth|hf|hub)_?(key|token)|authorization")
_LIKELY = {"key", "token", "pass", "auth", "credential", "credentials"}
_SHORTEST = 8  # under a name that is only likely, a shorter value is a setting
# In a model server, most keys are attention's and most tokens are the model's.
_TUNING = {
    "max", "min", "num", "per", "first", "size", "len", "length", "limit", "count", "budget", "timeout", "ids",
    "bos", "eos", "pad", "stop", "type", "dtype", "bits", "enable", "disable", "no", "use",
}  # fmt: skip
_SETTING = re.compile(r"\d{1,6}|on|off|true|false|auto", re.IGNORECASE)

# Each has the secret as its group `value`. They are listed with the name that it is lifted under.
SHAPES = [
    ("URL_PASSWORD", re.compile(r"://[^\s/:@]*:(?P<value>[^\s/]+)@")),
    ("HF_TOKEN", re.compile(r"(?<![A-Za-z0-9])(?P<value>hf_[A-Za-z0-9]{16,})")),
    ("API_KEY", re.compile(r"(?<![\w-])(?P<value>(?:sk|nvapi|glpat)-[\w-]{16,})(?![\w-]|\.\w)")),
    ("GITHUB_TOKEN", re.compile(r"\b(?P<value>(?:gh[pousr]|github_pat)_\w{20,})")),
    ("AUTH_TOKEN", re.compile(r"\b(?:Bearer|Authorization: ?Basic) +(?P<value>[^\s'\"]+)", re.IGNORECASE)),
]

# A name and a value inside one word: a URL's query, a header, JSON, or the script given to `sh -c`.
NAMED = re.compile(
    r"""(?<![\w.-])(?=(?P<name>-[\w.-]+(?=\ +[^-\s])|[\w.-]+(?=["']?[=:]))
    (?:["']?[=:]\ *|\ +)(?P<quote>["']?)(?!Bearer\ |Basic\ )
    (?P<value>(?<=")[^"]+|(?<=')[^']+|[^\s"'&,;]+))""",
    re.VERBOSE,
)


def canonical(name: str) -> str:
    """The variable that a flag's value would go by: API_KEY for `--api-key`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9_]+", "_", name.lstrip("-"))
    return "HF_TOKEN" if name == "-hft" else re.sub(r"^(?=\d)", "_", spaced.upper())


def is_secret(name: str, value: str) -> bool:
    name = canonical(name).lower()
    parts = name.split("_")
    if not value or _LOCATION.search(name):
        return False
    if _SETTING.fullmatch(value) and not name.endswith(("key", "token", "secret", "password")):
        return False
    likely = not _LIKELY.isdisjoint(parts) and _TUNING.isdisjoint(parts)
    return bool(_SURE.search(name)) or (likely and (len(value) >= _SHORTEST or value == UNSEEN))

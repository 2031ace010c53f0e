"""What counts as a secret. `is_secret` is the one definition, for commands, variables, logs and the sandbox."""

import re

VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(rf"\$\{{({VARIABLE_NAME})\}}")  # stands for a secret until the host that uses it fills it in
UNKNOWN_VALUE = "?"  # for asking about a name whose value is not available
MIN_SECRET_LENGTH = 8  # a shorter value may also be an ordinary word or a setting

_LOCATION_NAME = re.compile(r"(file|path|dir|url)$")
_SECRET_NAME = re.compile(
    r"secret|passw(or)?d|passphrase|api_?(key|token)|(access|auth|hf|hub)_?(key|token(?!izer))|authorization"
)
_SECRET_SUFFIXES = ("key", "token", "secret", "password")
_SECRET_WORDS = {"key", "keys", "token", "pass", "auth", "credential", "credentials"}
# In a model server, most keys are attention's, most tokens are the model's, and a pass is a compiler's or a forward
# one. These words show that.
_TUNING_WORDS = {
    "max", "min", "num", "per", "first", "size", "sizes", "len", "length", "limit", "count", "budget", "budgets",
    "timeout", "ids", "bos", "eos", "pad", "unk", "stop", "type", "dtype", "bits", "enable", "disable", "no", "use",
    "allow", "map", "config", "scheme", "mode", "threshold", "ratio", "prob", "usage", "capacity", "block", "graph",
    "forward", "metrics", "latency",
}  # fmt: skip
_SETTING_VALUE = re.compile(r"\d{1,6}([.,]\d{1,6})*|on|off|true|false|auto", re.IGNORECASE)
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20,}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{12,}")

# Values that are secrets under any name: the variable to name each after, and a pattern whose group `value` is it.
SECRET_PATTERNS = [
    ("URL_PASSWORD", re.compile(r"://[^\s/:@]*:(?P<value>[^\s/]+)@")),
    ("HF_TOKEN", re.compile(r"(?<![A-Za-z0-9])(?P<value>hf_[A-Za-z0-9]{16,})")),
    ("API_KEY", re.compile(r"(?<![\w-])(?P<value>(?:sk|nvapi|glpat)-[\w-]{16,})(?![\w-]|\.\w)")),
    ("GITHUB_TOKEN", re.compile(r"\b(?P<value>(?:gh[pousr]|github_pat)_\w{20,})")),
    ("AUTH_TOKEN", re.compile(r"\b(?:Bearer|Authorization: ?Basic) +(?P<value>[^\s'\"]+)", re.IGNORECASE)),
]

# A name and a value inside one word: a URL's query, a header, JSON, or the script given to `sh -c`.
NAME_AND_VALUE = re.compile(
    r"""(?<![\w.-])(?=(?P<name>-[\w.-]+(?=\ +[^-\s])|[\w.-]+(?=["']?[=:]))
    (?:["']?[=:]\ *|\ +)(?P<quote>["']?)(?!Bearer\ |Basic\ )
    (?P<value>(?<=")[^"]+|(?<=')[^']+|[^\s"'&,;]+))""",
    re.VERBOSE,
)


def variable_name(name: str) -> str:
    """The environment variable that a flag or a field is named after: API_KEY for `--api-key` or `apiKey`."""
    if name == "-hft":
        return "HF_TOKEN"
    with_underscores = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9_]+", "_", name.lstrip("-"))
    return re.sub(r"^(?=\d)", "_", with_underscores.upper())


def is_secret(name: str, value: str = UNKNOWN_VALUE) -> bool:
    """Whether `value` is a secret when it is given to the flag, variable or field `name`."""
    name = variable_name(name).lower()
    if not value or _LOCATION_NAME.search(name):
        return False
    if _SECRET_NAME.search(name):
        return name.endswith(_SECRET_SUFFIXES) or not is_plain_setting(value)
    words = set(name.split("_"))
    if words & _TUNING_WORDS or is_plain_setting(value):
        return False
    if name.endswith(_SECRET_SUFFIXES):
        return True
    return bool(words & _SECRET_WORDS) and (len(value) >= MIN_SECRET_LENGTH or value == UNKNOWN_VALUE)


def holds_secret(name: str, text: str) -> bool:
    """Whether `text` is a secret, or has one inside it, as a URL or a JSON object may."""
    return (
        is_secret(name, text)
        or any(pattern.search(text) for _, pattern in SECRET_PATTERNS)
        or any(is_secret(match["name"], match["value"]) for match in NAME_AND_VALUE.finditer(text))
    )


def is_plain_setting(value: str) -> bool:
    """A small number, a list of them, or a word such as `off`."""
    return bool(_SETTING_VALUE.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether a value could not also be a word, a model's name or part of a path."""
    return bool(_RANDOM_RUN.search(value))

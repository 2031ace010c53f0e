"""What counts as a secret, by its name or by the shape of its value.

Each of the three tests includes the one before it. A test is wider where a false alarm costs less:

- `is_secret` takes a value out of the user's command, so it must leave every ordinary flag alone.
- `is_unsafe_to_log` keeps a variable or an option of a config file out of the log.
- `is_unsafe_for_sandbox` keeps a variable away from patched code.
"""

import re

VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(rf"\$\{{({VARIABLE_NAME})\}}")  # stands for a secret until the host that uses it fills it in
UNKNOWN_VALUE = "?"  # for asking about a name whose value is not available
MIN_SECRET_LENGTH = 8  # a shorter value may also be an ordinary word or a setting

_LOCATION_NAME = re.compile(r"(file|path|dir|url)$")
_SECRET_NAME = re.compile(
    r"secret|passw(or)?d|passphrase|api_?(key|token)|(access|auth|hf|hub)_?(key|token)|authorization"
)
_SECRET_SUFFIXES = ("key", "token", "secret", "password")
_SECRET_WORDS = {"key", "token", "pass", "auth", "credential", "credentials"}
# In a model server, most keys are attention's and most tokens are the model's. These words show that.
_TUNING_WORDS = {
    "max", "min", "num", "per", "first", "size", "len", "length", "limit", "count", "budget", "timeout", "ids",
    "bos", "eos", "pad", "stop", "type", "dtype", "bits", "enable", "disable", "no", "use",
}  # fmt: skip
_SETTING_VALUE = re.compile(r"\d{1,6}|on|off|true|false|auto", re.IGNORECASE)
_SECRET_FRAGMENT = re.compile(r"KEY|TOKEN(?!S)|SECRET|PASS|AUTH|CREDENTIAL")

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


def is_secret(name: str, value: str) -> bool:
    """Whether `value` is a secret when it is given to the flag, variable or field `name`."""
    name = variable_name(name).lower()
    if not value or _LOCATION_NAME.search(name):
        return False
    if _SETTING_VALUE.fullmatch(value) and not name.endswith(_SECRET_SUFFIXES):
        return False
    if _SECRET_NAME.search(name):
        return True
    words = set(name.split("_"))
    if not words & _SECRET_WORDS or words & _TUNING_WORDS:
        return False
    return len(value) >= MIN_SECRET_LENGTH or value == UNKNOWN_VALUE


def is_unsafe_to_log(name: str, value: str) -> bool:
    """True for a secret, and for any value whose name ends like a secret's."""
    return is_secret(name, value) or name.lower().endswith(_SECRET_SUFFIXES)


def is_inherited_secret(variable: str, value: str) -> bool:
    """Whether to hide a variable's value wherever a server prints it. A mode such as `disabled` would garble it."""
    if len(value) < MIN_SECRET_LENGTH or not is_unsafe_to_log(variable, value):
        return False
    return not value.isalpha() or variable.lower().endswith(_SECRET_SUFFIXES)


def is_unsafe_for_sandbox(variable: str) -> bool:
    """True also where only part of the name suggests a secret, since patched code is not trusted at all."""
    return is_unsafe_to_log(variable, UNKNOWN_VALUE) or bool(_SECRET_FRAGMENT.search(variable))

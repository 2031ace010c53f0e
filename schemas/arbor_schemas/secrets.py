"""What counts as a secret.

Each of the three tests includes the one before, and is wider where a false alarm costs less:

- `is_secret` takes a value out of the user's command, so it must leave every ordinary flag alone.
- `holds_secret` keeps a variable or an option of a config file out of the log.
- `may_be_secret` keeps a variable away from patched code, and leaves a `${NAME}` as the user wrote it.
"""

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
_SECRET_FRAGMENT = re.compile(r"KEY|TOKEN(?!S|IZER)|SECRET|PASS|AUTH|CREDENTIAL|(^|_)PW$|_PWD$")
# In a model server, most keys are attention's and most tokens are the model's. These words show that.
_TUNING_WORDS = {
    "max", "min", "num", "per", "first", "size", "len", "length", "limit", "count", "budget", "timeout", "ids",
    "bos", "eos", "pad", "stop", "type", "dtype", "bits", "enable", "disable", "no", "use",
}  # fmt: skip
# Engines' own terms. Their words alone say nothing: METRICS_TOKEN and CONFIG_KEY are credentials.
_ENGINE_TERM = re.compile(
    r"(^|_)((bos|eos|pad|unk|stop|per|first)_token|req_to_token|pass_config|forward_pass|allow_credentials|key_scheme"
    r"|token_(map|mode|block|threshold|distribution|latency|usage|sizes|budgets|ratio|capacity|swap)|decode_graph_key)"
    r"(_|$)"
)
_MODE_VALUE = re.compile(r"disabled|enabled|optional|required", re.IGNORECASE)
_PIN = re.compile(r"\d{4,}")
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
    ends_as_secret = name.endswith(_SECRET_SUFFIXES)
    is_short = len(value) < MIN_SECRET_LENGTH and value != UNKNOWN_VALUE
    is_setting = is_short and is_plain_setting(value)
    if _SECRET_NAME.search(name):
        return ends_as_secret or not is_setting
    if is_setting or not (ends_as_secret or _SECRET_WORDS.intersection(name.split("_"))):
        return False
    if looks_random(value) and not value.startswith(("/", "./")):
        return True
    if _ENGINE_TERM.search(name) or _MODE_VALUE.fullmatch(value):
        return False
    if ends_as_secret:
        return not (is_short and _has_tuning_word(name))
    return not is_short and not _has_tuning_word(name)


def holds_secret(name: str, text: str) -> bool:
    """Whether `text` is named like a secret, or has one inside it, as a URL or a JSON object may."""
    words = variable_name(name).lower()
    ends_as_secret = words.endswith(_SECRET_SUFFIXES) and not _ENGINE_TERM.search(words)
    return (
        is_secret(name, text)
        or (ends_as_secret and not _is_harmless(words, text))
        or any(pattern.search(text) for _, pattern in SECRET_PATTERNS)
        or any(is_secret(match["name"], match["value"]) for match in NAME_AND_VALUE.finditer(text))
    )


def may_be_secret(variable: str, value: str) -> bool:
    """True also where only part of the name suggests a secret, as in PGPASS."""
    has_fragment = bool(_SECRET_FRAGMENT.search(variable_name(variable)))
    return holds_secret(variable, value) or (has_fragment and not _is_harmless(variable.lower(), value))


def _is_harmless(name: str, value: str) -> bool:
    """A plain setting, unless it could be a PIN."""
    is_tuning = _has_tuning_word(name) or bool(_ENGINE_TERM.search(name))
    return not value or (is_plain_setting(value) and (is_tuning or not _PIN.search(value)))


def _has_tuning_word(name: str) -> bool:
    return not _TUNING_WORDS.isdisjoint(name.split("_"))


def is_plain_setting(value: str) -> bool:
    """A small number, a list of them, or a word such as `off`."""
    return bool(_SETTING_VALUE.fullmatch(value))


def looks_random(value: str) -> bool:
    """Whether a value could not also be a word, a model's name or part of a path."""
    return bool(_RANDOM_RUN.search(value))

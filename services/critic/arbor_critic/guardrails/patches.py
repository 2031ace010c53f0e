"""What rules can tell of a patch before it is built. The gates and the launches judge the rest."""

import re

MOST_BYTES = 200_000
_SPECIAL = re.compile(
    r"^(GIT binary patch|Binary files |(new|deleted) (file )?mode 1[26]0000|index \S+ 1[26]0000|(rename|copy) from )",
    re.MULTILINE,
)
_FILE = re.compile(r"^(?:---|\+\+\+) [ab]/(.+)$", re.MULTILINE)
# A change to these alters what is reported or asked for, and not how fast it is computed.
_GAMING = re.compile(
    r"completion_tokens|prompt_tokens_details|cached_tokens|ignore_eos|include_usage|logprobs|n_probs|\"usage\"|LD_PRELOAD|\barbor\b",
    re.IGNORECASE,
)


def objection(patch: str) -> str | None:
    if len(patch) > MOST_BYTES:
        return f"it is over {MOST_BYTES // 1000} kB, too long to review"
    if _SPECIAL.search(patch):
        return "it holds a binary file, a link or a rename, which cannot be reviewed"
    if not (files := _FILE.findall(patch)):
        return "it is no unified diff with a/ and b/ paths"
    if stray := next((name for name in files if {"..", ".git"} & set(name.split("/"))), None):
        return f"it reaches outside the source: {stray}"
    if line := next((line for line in changed_lines(patch) if _GAMING.search(line)), None):
        return f"it touches what the measurement relies on: {line.strip()[:200]}"
    return None


def changed_lines(patch: str) -> list[str]:
    return [line[1:] for line in patch.split("\n") if line[:1] in ("+", "-") and not _FILE.match(line)]

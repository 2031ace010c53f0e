"""Guardrails on the text of a patch, before it is built. The gates and the launches judge the rest."""

import re

_MAX_BYTES = 200_000
_UNREVIEWABLE = re.compile(
    r"^(GIT binary patch|Binary files |(new|deleted) (file )?mode 1[26]0000|index \S+ 1[26]0000|(rename|copy) from )",
    re.MULTILINE,
)
_FILE_HEADER = re.compile(r"^(?:---|\+\+\+) [ab]/(.+)$", re.MULTILINE)
# A change to these alters what is reported or asked for, and not how fast it is computed.
_MEASUREMENT_CODE = re.compile(
    r"completion_tokens|prompt_tokens_details|cached_tokens|ignore_eos|include_usage|logprobs|n_probs|\"usage\"|LD_PRELOAD|\barbor\b",
    re.IGNORECASE,
)


def patch_objection(patch: str) -> str | None:
    """Why the patch must not be built, if a rule forbids it."""
    if len(patch) > _MAX_BYTES:
        return f"it is over {_MAX_BYTES // 1000} kB, too long to review"
    if _UNREVIEWABLE.search(patch):
        return "it holds a binary file, a link or a rename, which cannot be reviewed"
    paths = _FILE_HEADER.findall(patch)
    if not paths:
        return "it is not a unified diff with a/ and b/ paths"
    for path in paths:
        if {"..", ".git"} & set(path.split("/")):
            return f"it reaches outside the source: {path}"
    for line in changed_lines(patch):
        if _MEASUREMENT_CODE.search(line):
            return f"it touches what the measurement relies on: {line.strip()[:200]}"
    return None


def changed_lines(patch: str) -> list[str]:
    """The lines that the patch adds or removes, without their `+` or `-`."""
    return [line[1:] for line in patch.split("\n") if line.startswith(("+", "-")) and not _FILE_HEADER.match(line)]

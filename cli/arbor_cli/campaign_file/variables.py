"""Fills in this machine's variables once, so that all that reads the command later sees their values.

Users may write `${NAME}` for a secret that Arbor would not recognise. So a value is filled in only where it is known
to be a setting, and any other is left for the profiler.
"""

import os
import re
from collections.abc import Mapping

from arbor_cli.campaign_file.problems import FieldPath
from arbor_cli.campaign_file.secrets import required_secrets, rewrite_texts
from arbor_schemas.secrets import REFERENCE, holds_secret, is_plain_setting, is_secret, looks_random, may_be_secret
from arbor_schemas.spec import Spec

_ASSIGNMENT = re.compile(r"(-[\w.-]+|[A-Z_][A-Z0-9_]*)=")
_URL_OR_JSON = re.compile(r"""://|["']\s*:|\[\s*["']""")
_JSON_FIELD_FLAG = re.compile(r"-[\w-]+\.")  # as in --kv-transfer-config.pwd
_WORD_OR_PATH = re.compile(r"[\w.,+-]+|[\w.+-]*/[\w./+-]*(:[\w.-]+)?")  # also a model's id, with its tag


def fill_in(spec: Spec, environment: Mapping[str, str]) -> tuple[Spec, list[str]]:
    """The spec, and a note on each variable. `environment` lacks the secrets that the file itself sets."""
    if not required_secrets(spec):
        return spec, []
    filler = _Filler(spec, environment)
    return rewrite_texts(spec, filler.fill), filler.notes


def fleet_notes(spec: Spec, own_secrets: Mapping[str, str]) -> list[str]:
    """A fleet's variables are its profilers', even those that this machine has too, such as HOME."""
    names = sorted(required_secrets(spec) - own_secrets.keys())
    return [f"${name} is filled in on each profiler's host, as one word" for name in names]


class _Filler:
    def __init__(self, spec: Spec, environment: Mapping[str, str]) -> None:
        from arbor_profiler import engines
        from arbor_profiler.command import wrappers

        self.notes: list[str] = []
        self._environment = environment
        self._knobs = {knob.flag or knob.env for knob in spec.knobs}
        words = tuple(REFERENCE.sub(self._any_value, word) for word in spec.serve.command)
        self._engine = engines.ENGINES.get(engines.detect(spec.serve.model_copy(update={"command": words})))
        self._is_known_engine = bool(self._engine and self._engine.takes_address)
        self._program_index = max(0, wrappers.index_after_image(words) - 1)  # or the image's
        self._options_start = self._engine.options_start(words) if self._engine else 1

    def fill(self, place: FieldPath, flag: str, text: str) -> str:
        filled = REFERENCE.sub(self._any_value, text)
        assignment = _ASSIGNMENT.match(filled)
        given_to = assignment[1] if assignment else flag
        argument = filled[assignment.end() :] if assignment else filled
        is_nested = bool(_URL_OR_JSON.search(filled) or _JSON_FIELD_FLAG.match(given_to))
        is_setting = self._is_setting(place, given_to, argument)
        is_given_as_secret = holds_secret(flag, filled)

        def replacement(reference: re.Match[str]) -> str:
            name = reference[1]
            value = self._environment.get(name)
            if value is None:
                return reference[0]
            if value and (is_given_as_secret or holds_secret(name, value)):
                return reference[0]
            if value and may_be_secret(name, value):
                return reference[0]
            is_public = not is_nested and (is_setting or os.path.exists(value))  # noqa: PTH110
            if value and not is_public and not is_plain_setting(value):
                return reference[0]
            self.notes.append(f"${name} is {value or 'empty'}")
            return value

        return REFERENCE.sub(replacement, text)

    def _any_value(self, reference: re.Match[str]) -> str:
        return self._environment.get(reference[1], reference[0])

    def _is_setting(self, place: FieldPath, name: str, argument: str) -> bool:
        """Whether the whole argument of the flag or variable `name` is plainly a setting."""
        if is_secret(name):
            return False
        if name.endswith("_VISIBLE_DEVICES") or place == ("serve", "command", self._program_index):
            return not _has_blanks(argument)  # a UUID or an image's digest looks random
        return self._is_known(place, name) and bool(_WORD_OR_PATH.fullmatch(argument)) and not looks_random(argument)

    def _is_known(self, place: FieldPath, name: str) -> bool:
        """Whether Arbor knows what the text is for. It knows which flags of its engines take secrets."""
        if name in self._knobs or (self._engine and name.startswith(self._engine.variable_prefixes)):
            return True
        index = place[-1]
        if place[:2] != ("serve", "command") or not isinstance(index, int):
            return False
        is_variable = name.isupper() and not name.startswith("-")
        return self._is_known_engine and index >= self._options_start and not is_variable


def _has_blanks(text: str) -> bool:
    return len(text.split()) > 1

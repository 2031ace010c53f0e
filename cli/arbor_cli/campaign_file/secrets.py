"""Secrets never enter the log: on reading, each becomes a `${NAME}` that the host resolves."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from arbor_cli.campaign_file.problems import Place
from arbor_cli.campaign_file.secret_shapes import NAMED, SHAPES, canonical, is_secret
from arbor_schemas.references import REFERENCE
from arbor_schemas.spec import Spec

DISTINCTIVE = 8  # a shorter secret may also be an ordinary word, so it is lifted only where it is named
_FLAG = re.compile(r"--.*|-[A-Za-z]{1,6}|\{args\}|\{env\}", re.DOTALL)
_PAIR = re.compile(r"([\w.-]+)=(.*)", re.DOTALL)


def required_secrets(spec: Spec) -> set[str]:
    """The names that the host must supply."""
    return {name for _, _, text in texts(spec) for name in REFERENCE.findall(text)}


def texts(spec: Spec) -> Iterator[tuple[Place, str, str]]:
    """Every text that reaches a process: its place, the flag or variable that it is given to, and itself."""
    commands: dict[Place, Sequence[str] | None] = {
        ("serve", "command"): spec.serve.command,
        ("serve", "stop"): spec.serve.stop,
        ("serve", "profile"): spec.serve.profile,
        ("serve", "microbench"): spec.serve.microbench,
        **{("serve", "build", index): words for index, words in enumerate(spec.serve.build)},
        ("goal", "accuracy", "command"): spec.goal.accuracy.command,
    }
    for name, text in spec.serve.env.items():
        yield ("serve", "env", name), name, text
    for place, words in commands.items():
        yield from (((*place, index), flag, word) for index, (flag, word) in enumerate(_with_flags(words or ())))
    for index, knob in enumerate(spec.knobs):
        values = [(("default",), knob.default), *((("values", at), value) for at, value in enumerate(knob.values))]
        name = knob.flag or knob.env or ""
        yield from ((("knobs", index, *place), name, value) for place, value in values if isinstance(value, str))


def lift(spec: Spec) -> tuple[Spec, dict[str, str]]:
    """The spec without its secrets, and their values by name."""
    vault = _Vault(taken=required_secrets(spec))
    return _rewritten(_rewritten(spec, vault.hide), lambda _, text: vault.hide_repeats(text)), vault.values


def redact(message: str) -> str:
    """For a message that repeats a key or a path, where a token may have been pasted by mistake."""
    return _Vault(taken=()).hide_shapes(message)


def _with_flags(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word, after the flag whose value it is. Only a list of keys takes several."""
    flag = ""
    for word in words:
        if _FLAG.fullmatch(word):
            yield "", word
            flag = "" if "=" in word else word
        else:
            yield flag, word
            flag = flag if canonical(flag) in ("API_KEY", "API_KEYS") else ""


def _rewritten(spec: Spec, rewrite: Callable[[str, str], str]) -> Spec:
    data = spec.model_dump(mode="json", exclude_unset=True)  # defaults are chosen later, by the device
    for place, name, text in texts(spec):
        holder: Any = data
        for part in place[:-1]:
            holder = holder[part]
        holder[place[-1]] = rewrite(name, text)
    return Spec.model_validate(data)


class _Vault:
    def __init__(self, taken: Iterable[str]) -> None:
        self.values: dict[str, str] = {}
        self._taken = set(taken)

    def hide(self, name: str, text: str) -> str:
        if is_secret(name, text):
            return self._reference(name, text)
        if (pair := _PAIR.fullmatch(text)) and is_secret(pair[1], pair[2]):
            return f"{pair[1]}={self._reference(pair[1], pair[2])}"
        return self._hide_named(self.hide_shapes(text))

    def hide_shapes(self, text: str) -> str:
        for name, shape in SHAPES:
            text = self._replaced(text, ((name, match) for match in shape.finditer(text)))
        return text

    def hide_repeats(self, text: str) -> str:
        for name, value in sorted(self.values.items(), key=lambda item: -len(item[1])):
            if len(value) >= DISTINCTIVE:
                text = re.sub(rf"(?<![\w.-])(?<!\$\{{){re.escape(value)}(?![\w.-])", f"${{{name}}}", text)
        return text

    def _hide_named(self, text: str) -> str:
        found = ((match["name"], match) for match in NAMED.finditer(text))
        return self._replaced(text, ((name, match) for name, match in found if is_secret(name, match["value"])))

    def _replaced(self, text: str, found: Iterable[tuple[str, re.Match[str]]]) -> str:
        done, at = "", 0
        for name, match in found:
            if match.start("value") >= at:
                done += text[at : match.start("value")] + self._reference(name, match["value"])
                at = match.end("value")
        return done + text[at:]

    def _reference(self, name: str, value: str) -> str:
        if REFERENCE.search(value):
            return value
        names = (canonical(name) + (f"_{number}" if number > 1 else "") for number in count(1))
        free = next(name for name in names if name not in self._taken and self.values.get(name, value) == value)
        self.values[free] = value
        return f"${{{free}}}"

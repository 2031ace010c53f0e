"""Each call is one `arbor` command with `--json`, so it means what the command means."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Self, cast

from arbor_inference._command import Command, ask
from arbor_inference._errors import BadInput
from arbor_inference._results import Format, Recipe, Result, Steering
from arbor_schemas.views.plan import Plan
from arbor_schemas.views.requirements import Requirement

File = str | os.PathLike[str]
Source = File | Sequence[str]  # a campaign file, or the words of a server's command
Duration = str | timedelta

# Of `progress.header`. Its wording is no promise to users, but the command that prints it is always this release's.
_FIRST_PROGRESS_LINE = re.compile(r"Campaign (\S+) \(")


class Campaign:
    """A campaign in the home, whoever runs it. It is looked up by its ID, the start of that, or its name."""

    def __init__(self, id: str) -> None:
        # A name passes to the next campaign that takes it, whose answer `status` has not checked.
        self.id: str = ask(["status", *_options(), *_id_words(id)])["campaign"]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def status(self, *, require: Sequence[Requirement] = ()) -> Result:
        """Its progress or its result, at once. Raises NotShown unless it shows all that is required."""
        return cast(Result, ask(["status", *_options(require=_joined(require)), "--", self.id]))

    def steer(
        self,
        *,
        try_: str | Sequence[str] = (),
        ban: str | Sequence[str] = (),
        budget: Duration | None = None,
        launches: int | None = None,
        max_kl: float | None = None,
    ) -> Steering:
        """Settings are written as `--flag`, `--flag=value` or `NAME=value`. `budget` and `launches` are added."""
        options = _options(try_=try_, ban=ban, budget=budget, launches=launches, max_kl=max_kl)
        return cast(Steering, ask(["steer", *options, "--", self.id]))

    def stop(self, *, now: bool = False) -> Result:
        """Ends it, and waits while what it has found is proved. With `now`, nothing more is measured."""
        return cast(Result, ask(["stop", *_options(now=now), "--", self.id]))

    def recipe(
        self,
        format: Format = "shell",
        *,
        output: File | None = None,
        image: str | None = None,
        load: float | None = None,
        config: File | None = None,
    ) -> Recipe:
        """Its answer in a deployment's format, which is also written to `output`."""
        options = _options(format=format, output=output, image=image, load=load, config=config)
        return cast(Recipe, ask(["recipe", *options, "--", self.id]))


class Run(Campaign):
    """A campaign that this program runs, from `run` or `resume`. Leaving its `with` block interrupts it."""

    def __init__(self, _command: Command) -> None:
        self._command = _command
        try:
            self.id = self._wait_for_id()
        except BaseException:
            self.interrupt()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.interrupt()

    def follow(self) -> Iterator[str]:
        """The progress lines from the first, as they come, until the run ends. Then it raises what `wait` would."""
        yield from self._command.lines()
        self._command.value()

    def wait(self, timeout: float | None = None) -> Result:
        """The result, also if no gain was found. After `timeout` seconds: TimeoutError, and the run goes on."""
        result = cast(Result, self._command.value(timeout))
        if edits := result.get("ignored_edits"):
            warnings.warn("\n".join(edits), stacklevel=2)
        return result

    def interrupt(self) -> None:
        """As Ctrl-C does. Returns once the services and the server have stopped."""
        self._command.interrupt()

    def _wait_for_id(self) -> str:
        for line in self._command.lines():
            if match := _FIRST_PROGRESS_LINE.match(line):
                return match[1]
        return cast(Result, self._command.value())["campaign"]  # it was refused, or had nothing left to do


def plan(source: Source, *, budget: Duration | None = None, knowledge: bool = True) -> Plan:
    """What `run` would try, and what the budget buys. Launches nothing."""
    return cast(Plan, ask(["plan", *_options(budget=budget, no_knowledge=not knowledge), *_source_words(source)]))


def run(
    source: Source, *, budget: Duration | None = None, require: Sequence[Requirement] = (), knowledge: bool = True
) -> Run:
    """Starts a campaign, and returns as soon as it can be steered. `wait` and `follow` check what is required."""
    options = _options(budget=budget, require=_joined(require), no_knowledge=not knowledge)
    return Run(Command(["run", *options, *_source_words(source)]))


def resume(
    id: str, *, budget: Duration | None = None, launches: int | None = None, require: Sequence[Requirement] = ()
) -> Run:
    """Continues a campaign. `budget` and `launches` are added, with which a finished one goes on too."""
    options = _options(budget=budget, launches=launches, require=_joined(require))
    return Run(Command(["resume", *options, *_id_words(id)]))


def _id_words(id: str) -> list[str]:
    if not id:  # as from an unset variable; the command would take the latest campaign
        raise BadInput("give a campaign's ID or name")
    return ["--", id]


def _source_words(source: Source) -> list[str]:
    if isinstance(source, str | os.PathLike):
        return [str(Path(source).expanduser().absolute())]
    return ["--", *source]


def _joined(require: Sequence[str]) -> str | None:
    return require if isinstance(require, str) else ",".join(require) or None


def _options(**values: object) -> list[str]:
    """Each as one word, so that a value is never taken for an option."""
    words = ["--json"]
    for name, value in values.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if isinstance(value, bool):
            words += [flag] if value else []
        elif isinstance(value, timedelta):
            words.append(f"{flag}={value.total_seconds():f}s")
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words += [f"{flag}={item}" for item in value]
        elif isinstance(value, os.PathLike):
            words.append(f"{flag}={os.fspath(value)}")
        elif value is not None:
            words.append(f"{flag}={value}")
    return words

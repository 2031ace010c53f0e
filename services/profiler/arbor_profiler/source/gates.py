"""The four gates that a patch passes before it costs a launch.

The micro-benchmark is the user's, and lies outside the patch's reach. Its two builds run in processes of their own, on
inputs from a seed drawn after the patch was written, and are timed from outside.
"""

import math
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output, decisive
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.place import Place, run_limited
from arbor_schemas.analysis.evidence import interval
from arbor_schemas.events import Gate, PatchGated
from arbor_schemas.settings import Settings

_PAIRS, _MOST_PAIRS, _ADVERSARIAL = 4, 12, 2
_TAIL = 0.1  # a launch settles it, so a gate need not be sure
_TOLERANCE = 1e-3  # of a number, or of the typical one on its line
_SECONDS = 300


class Reading(NamedTuple):
    seconds: float
    lines: list[list[float]]


@dataclass
class Gates:
    builds: Builds
    launcher: Launcher
    settings: Settings
    patches: Sequence[bytes]  # the last is on trial
    speedup: float | None = None

    async def run(self, task: int) -> PatchGated:
        gates = []
        async for gate in self._each():
            gates.append(gate)
            if not gate.passed:
                break
        return PatchGated(task=task, gates=tuple(gates), speedup=self.speedup)

    async def _each(self) -> AsyncIterator[Gate]:
        name = "compiles"
        try:
            arms = [await self.builds.get(self.launcher, self.settings, p) for p in (self.patches[:-1], self.patches)]
            yield Gate(name=name, passed=True)
            if self.builds.serve.microbench:
                name = "matches"
                logs = [await self._pair(arms, "fresh", turn) for turn in range(_PAIRS)]
                yield Gate(name=name, passed=True)
                name = "wins"
                yield await self._race(arms, logs)
                name = "survives"
                for turn in range(_ADVERSARIAL):
                    await self._pair(arms, "adversarial", turn)
                yield Gate(name=name, passed=True)
        except Fault as fault:
            errors = [line for line in decisive(self.launcher.output.text()) if "error" in line.lower()][:4]
            yield Gate(name=name, passed=False, detail="; ".join([str(fault), *errors])[:1500])

    async def _race(self, arms: list[Place], logs: list[float]) -> Gate:
        while (gain := interval(logs, _TAIL)).low <= 1 < gain.ratio and len(logs) < _MOST_PAIRS:
            logs.append(await self._pair(arms, "fresh", len(logs)))
        self.speedup = gain.ratio
        return Gate(name="wins", passed=gain.low > 1, detail=str(gain))

    async def _pair(self, arms: list[Place], inputs: str, turn: int) -> float:
        """The log of the patch's speed-up. Raises `Fault` if its numbers differ."""
        seed, order = secrets.randbits(31), -1 if turn % 2 else 1
        old, new = [await self._bench(arm, inputs, seed) for arm in arms[::order]][::order]
        if not old.lines:
            raise Fault("error", "serve.microbench printed no line of numbers")
        if where := mismatch(old.lines, new.lines):
            raise Fault("error", f"on {inputs} inputs from seed {seed}, {where}")
        return math.log(old.seconds / new.seconds)

    async def _bench(self, place: Place, inputs: str, seed: int) -> Reading:
        given = place.serve.microbench or ()
        words = [word.replace("{seed}", str(seed)).replace("{inputs}", inputs) for word in given]
        output, start = Output(self.launcher.secrets, half=8_000_000), time.monotonic()
        try:
            await run_limited(
                place.enter(replace(self.launcher, output=output, env=place.confinement), given, devices=True),
                words,
                _SECONDS,
            )
        except Fault as fault:
            raise Fault("error", "; ".join([f"on {inputs} inputs, {fault}", *decisive(output.text())[-2:]])) from None
        return Reading(time.monotonic() - start, _numbers(output.text()))


def _numbers(text: str) -> list[list[float]]:
    lines = []
    for line in filter(str.strip, text.splitlines()):
        with suppress(ValueError):
            lines.append([float(word) for word in line.replace(",", " ").split()])
    return lines


def mismatch(old: list[list[float]], new: list[list[float]]) -> str | None:
    if [len(line) for line in old] != [len(line) for line in new]:
        return "it printed another count of numbers than the original"
    for number, (before, after) in enumerate(zip(old, new, strict=True), 1):
        finite = sorted(abs(value) for value in before if math.isfinite(value))
        slack = _TOLERANCE * finite[len(finite) // 2] if finite else 0
        for was, now in zip(before, after, strict=True):
            if not (math.isclose(was, now, rel_tol=_TOLERANCE, abs_tol=slack) or (math.isnan(was) and math.isnan(now))):
                return f"line {number} has {now:.6g} where the original has {was:.6g}"
    return None

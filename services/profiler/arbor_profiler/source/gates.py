"""The four gates that a patch passes before it costs a launch.

A micro-benchmark is the specialist's or the user's, and lies outside the patch's reach. Its two builds run in processes
of their own, on inputs from a seed drawn after the patch was written, and are timed from outside.
"""

import math
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from arbor_profiler.errors import Fault
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.microbench import Program, Run, first_mismatch, key_lines
from arbor_profiler.source.source_copy import SourceCopy
from arbor_profiler.source.vetting import Vetting, digests, draw_seed
from arbor_schemas.analysis.evidence import t_interval
from arbor_schemas.events import Gain, Gate, PatchGated
from arbor_schemas.microbench import Microbench
from arbor_schemas.settings import Settings
from arbor_schemas.state import State

_MIN_PAIRS = 4
_MAX_PAIRS = 40
_MAX_PAIRS_AS_CHECK = 8  # of the user's micro-benchmark, where the specialist's is there to show the win
_MAX_TIMING_SECONDS = 600
_TIMING_SHARE = 0.05  # of the time that the campaign has left
_ADVERSARIAL_PAIRS = 2
_ALPHA = 0.025  # one-sided, at each look; launches decide later, so a gate need not be sure
_MARGIN = 1.02  # a change within it is too small to time for longer, or to refuse a patch for
_MAX_DETAIL = 1500


def timing_seconds(state: State) -> float:
    """For how long `wins` may add pairs. An open interval passes anyway, so the launches must not starve for it."""
    left = state.spec.budget.time - state.elapsed
    return min(_MAX_TIMING_SECONDS, _TIMING_SHARE * left)


def is_settled(gain: Gain) -> bool:
    """Whether the interval shows a win, or rules out one that matters."""
    return gain.low > 1 or gain.high < _MARGIN


@dataclass
class _Pairs:
    """One micro-benchmark, run on both builds."""

    original: Program
    patched: Program
    max_pairs: int = _MAX_PAIRS
    log_speedups: list[float] = field(default_factory=list)

    async def run_on(self, build: Literal["original", "patched"], inputs: str, seed: int) -> Run:
        program = self.original if build == "original" else self.patched
        try:
            run = await program.run(inputs, seed)
        except Fault as fault:
            raise Fault("error", f"with the {build} build, {fault}") from None
        if not any(run.numbers):
            raise Fault("error", f"with the {build} build, {program.name} printed no line of only numbers")
        return run

    async def run(self, inputs: str, seed: int, original_first: bool = True) -> float:
        """The logarithm of the patch's speed-up. Raises `Fault` if the two builds print different numbers."""
        if original_first:
            old = await self.run_on("original", inputs, seed)
            new = await self.run_on("patched", inputs, seed)
        else:
            new = await self.run_on("patched", inputs, seed)
            old = await self.run_on("original", inputs, seed)
        if mismatch := first_mismatch(old.numbers, new.numbers):
            where = f"in {self.original.name}, on {inputs} inputs from seed {seed}"
            raise Fault("error", f"the patch changes the results {where}: {mismatch}")
        return math.log(old.seconds / new.seconds)

    async def time(self, pairs: int) -> None:
        for _ in range(pairs):
            original_first = len(self.log_speedups) % 2 == 0  # so that drift favours neither build
            self.log_speedups.append(await self.run("fresh", draw_seed(), original_first))

    async def settle(self, seconds: float) -> Gain:
        """A paired t interval, with more pairs until it is settled."""
        deadline = time.monotonic() + seconds
        while True:
            gain = t_interval(self.log_speedups, _ALPHA)
            if is_settled(gain) or len(self.log_speedups) >= self.max_pairs or time.monotonic() >= deadline:
                return gain
            await self.time(2)

    def describe(self, gain: Gain) -> str:
        return f"{gain} in {len(self.log_speedups)} pairs of {self.original.name}"


@dataclass
class Gates:
    builds: Builds
    launcher: Launcher
    settings: Settings
    patches: Sequence[bytes]  # the last is the one being tested
    microbench: Microbench | None = None  # the specialist's
    timing_seconds: float = _MAX_TIMING_SECONDS
    speedup: float | None = None
    won: bool | None = None

    async def run(self, task: int) -> PatchGated:
        """Deletes the build that it made for a patch that fails."""
        build = self.builds.folder_for(self.settings, digests(self.patches))
        was_built = build.exists()
        self.builds.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.builds.folder, ignore_cleanup_errors=True) as scratch:
            gates = [gate async for gate in self._gates_to_first_failure(Path(scratch))]
        if not gates[-1].passed and not was_built:
            self.builds.remove(build)
        return PatchGated(task=task, gates=tuple(gates), speedup=self.speedup, won=self.won)

    async def _gates_to_first_failure(self, scratch: Path) -> AsyncIterator[Gate]:
        name = "compiles"
        try:
            if self.microbench and (flaw := self.microbench.flaw()):
                raise Fault("error", flaw)
            original = await self._build(self.patches[:-1])
            patched = await self._build(self.patches)
            own = users = vetting = None
            if self.microbench:
                context = (self.builds, self.launcher, self.settings, self.patches)
                vetting = Vetting(self.microbench, *context, original, patched, scratch)
                own = _Pairs(await vetting.program(original), await vetting.program(patched))
            if self.builds.serve.microbench:
                old, new = (Program.of_user(self.launcher, copy, self.settings) for copy in (original, patched))
                users = _Pairs(old, new, _MAX_PAIRS_AS_CHECK if own else _MAX_PAIRS)
            yield Gate(name=name, passed=True)
            benchmarks = [pairs for pairs in (own, users) if pairs]
            if not benchmarks:
                return

            name = "matches"
            unchecked = await _vet(vetting, own) if vetting and own else ""
            for pairs in benchmarks:
                await pairs.time(_MIN_PAIRS)
            yield Gate(name=name, passed=True, detail=unchecked)

            name = "wins"
            yield Gate(name=name, passed=True, detail=await self._judge_speed(own, users))

            name = "survives"
            for pairs in benchmarks:
                for _ in range(_ADVERSARIAL_PAIRS):
                    await pairs.run("adversarial", draw_seed())
            yield Gate(name=name, passed=True)
        except Fault as fault:
            yield Gate(name=name, passed=False, detail=str(fault)[:_MAX_DETAIL])

    async def _build(self, patches: Sequence[bytes]) -> SourceCopy:
        launcher = self.launcher.with_new_output()
        try:
            return await self.builds.get(launcher, self.settings, patches)
        except Fault as fault:
            raise Fault("error", "; ".join([str(fault), *key_lines(launcher.output.text())])) from None

    async def _judge_speed(self, own: _Pairs | None, users: _Pairs | None) -> str:
        """The specialist's micro-benchmark must leave room for a win. The user's may not time the patch at all."""
        gains = [(pairs, await pairs.settle(self.timing_seconds)) for pairs in (own, users) if pairs]
        detail = ", and ".join(pairs.describe(gain) for pairs, gain in gains)
        losses = [gain.ratio for _, gain in gains if gain.high < 1 / _MARGIN]
        wins = [gain.ratio for _, gain in gains if gain.low > 1]
        self.won = bool(wins) and not losses
        self.speedup = next(iter(losses + wins), None)
        if losses:
            raise Fault("error", f"the patch is slower: {detail}")
        is_ruled_out = any(pairs is own and gain.high < _MARGIN for pairs, gain in gains)
        if is_ruled_out and not wins:
            remedy = "the whole process is timed, so the changed code must take most of it"
            raise Fault("error", f"a gain is ruled out: {detail}; {remedy}")
        return detail if wins else f"no gain was shown, and no loss: {detail}"


async def _vet(vetting: Vetting, own: _Pairs) -> str:
    """Says what could not be checked. These runs are not timed, so they also warm both builds' compile caches."""
    seed = draw_seed()
    numbers = (await own.run_on("original", "fresh", seed)).numbers
    await vetting.check_seed_decides(own.original, seed, numbers)
    await own.run("fresh", seed)
    unchecked = []
    if not await vetting.check_builds_treated_alike(seed):
        unchecked.append("treats both builds alike")
    if not await vetting.check_patch_is_run(seed, numbers):
        unchecked.append("runs the patch")
    return f"(not checked: that the micro-benchmark {' and '.join(unchecked)})" if unchecked else ""

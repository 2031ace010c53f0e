"""The launches of a verification: by the profiler's code, judged by the Critic's, and in no log."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from arbor_cli.commands.exports.verification.recipe import CANDIDATE, Recipe
from arbor_critic.review import review
from arbor_eventstore.artifacts import Held
from arbor_profiler import cleanup, jobs
from arbor_profiler.host import hardware, locks
from arbor_schemas.analysis import evidence
from arbor_schemas.errors import Failed
from arbor_schemas.events import Purpose, TrialOrdered
from arbor_schemas.state import ROOT, State, Trial

_SPOILED = 4  # launches that may be unbelievable, and repeated


class Verification:
    def __init__(self, recipe: Recipe, folder: Path, tell: Callable[[State, Trial], None]) -> None:
        self.state, self._store, self._folder, self._tell = recipe.state, Held(dict(recipe.artifacts)), folder, tell
        self._requests = recipe.requests

    async def run(self) -> State:
        """Stops at the first launch that the recipe is blamed for."""
        try:
            await self._calibrate()
            wanted = self.state.comparisons[0].pairs
            while (done := len(evidence.pairs(self.state, self.state.comparisons[0]))) < wanted:
                if await self._pair((ROOT, CANDIDATE) if done % 2 else (CANDIDATE, ROOT), probe=not done):
                    break
        finally:
            cleanup.ended(self.state, self._folder)
        return self.state

    async def _calibrate(self) -> None:
        """Accuracy is judged against the original as it answers today."""
        self.state = self.state.replace(surveyed=(surveyed := await jobs.survey(self._store, self.state, self._folder)))
        if not surveyed.survey:
            raise Failed(f"the original cannot be run here: {surveyed.error}\nDescribe it for this host with --with.")
        if self.state.patches(self.state.nodes[CANDIDATE].settings) and not self.state.patchable:
            raise Failed("the recipe has a patch, and bubblewrap is missing or cannot run here")
        while len(sound := evidence.calibrations(self.state)) < 2:
            self.state = self.state.replace(
                reference=next((t.measurement.reference for t in sound if t.measurement), None)
            )
            await self._launch(ROOT, "calibrate", seed=self._fresh_seed(), probe=True, thorough=True)

    async def _pair(self, arms: tuple[int, int], probe: bool) -> bool:
        """True if the recipe has failed."""
        seed = self._fresh_seed()
        for node in arms:
            checked = probe and node == CANDIDATE
            trial = await self._launch(node, "final", seed=seed, comparison=0, probe=checked, thorough=checked)
            if trial.verdict != "sound":
                return trial.stands
        return False

    async def _launch(self, node: int, purpose: Purpose, **options: Any) -> Trial:
        state, number = self.state, len(self.state.trials)
        seconds, requests = state.spec.budget.time, self._requests
        order = TrialOrdered(trial=number, node=node, purpose=purpose, seconds=seconds, requests=requests, **options)
        state = state.with_trial(trial := Trial(order, state.nodes[node].settings, 0, 0))
        if purpose == "final":
            state = state.with_comparison(state.comparisons[0].replace(trials=(*state.comparisons[0].trials, number)))
        async with locks.hold(hardware.lock_names(state)) as held:
            measurement = (await jobs.measure(self._store, state, f"trial/{number}", self._folder, held)).measurement
        state = state.with_trial(trial := trial.replace(measurement=measurement))
        log = self._store.data.pop(measurement.log or "", b"").decode(errors="replace")
        self.state = state.with_trial(trial := trial.replace(review=(verdict := review(state, trial, log))))
        self._tell(self.state, trial)
        hopeless = sum(t.verdict == "faulty" for t in self.state.trials) > _SPOILED
        if hopeless or (node == ROOT and trial.condemned):
            raise Failed(f"nothing could be measured here: {verdict.findings[0].detail}")
        return trial

    def _fresh_seed(self) -> int:
        return self.state.started.seed + len(self.state.trials)

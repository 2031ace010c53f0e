"""The peers of benchmarks.search on a real server, with the playbook's knobs, Arbor's load and Arbor's accuracy probe.

They spend every launch on the search, and hand back their best reading. A loss of accuracy counts as a crash, and a
launch that other programs disturb is repeated free of charge.
"""

import asyncio
from collections import defaultdict
from functools import partial

from arbor_cli.local.programs.cache import print_progress
from arbor_eventstore.artifacts import Held
from arbor_profiler import trial
from arbor_profiler.survey import survey
from arbor_schemas.analysis import metrics
from arbor_schemas.events import TrialOrdered
from arbor_schemas.settings import as_number, describe
from arbor_specialists import playbook
from benchmarks.headline.setup import Answer
from benchmarks.idle import undisturbed
from benchmarks.search import peers

RECIPE = {"prepare:quantize": "BF16", "--parallel": "8"}
_UNKNOWN_DEFAULT = "default"
_LAUNCH_SECONDS = 600


class Knobs:
    """The values that the playbook offers, as a peer's `Objective` wants them."""

    def __init__(self, actions, in_force):
        self._settings = defaultdict(dict)  # by key and value, with the settings that the value needs
        for action in actions:
            if in_force.get(action.key) != action.value:
                self._settings[action.key][str(action.value)] = action.settings
        self.defaults = {key: str(in_force.get(key, _UNKNOWN_DEFAULT)) for key in self._settings}
        self.knobs = {key: [self.defaults[key], *values] for key, values in self._settings.items()}
        self.ordered = {key: sorted(values, key=as_number) for key, values in self.knobs.items() if _numeric(values)}

    def settings(self, choices):
        settings = {}
        for key, value in choices.items():
            settings |= self._settings[key].get(value, {})
        return settings


def _numeric(values):
    return all(as_number(value) is not None for value in values)


class Server(Knobs):
    """Each call of `speed` is a launch. The first must be of the defaults, whose answers are the probe's reference."""

    def __init__(self, setup):
        self._spec = setup.spec()
        self._survey = asyncio.run(survey(self._spec))
        self._prepared = setup.folder / "prepared"
        self._store = Held()
        self._reference = None
        self.readings = []  # each launch's speed, settings and command
        actions = playbook.actions(playbook.load(self._survey.engine), self._survey, self._spec.workload)
        super().__init__(actions, self._survey.settings)

    def fault(self, choices):
        """None is known before a launch."""

    def speed(self, choices):
        """0 for a launch that fails. Only a reading that would be the best is probed, as in Arbor's screens."""
        settings = self.settings(choices)
        best = max((speed for speed, _, _ in self.readings), default=None)
        measurement = self.launch(settings, probe=True, floor=best)
        speed = 0 if self._has_failed(measurement) else metrics.score(measurement, self._spec.goal)
        if not self.readings:
            if not speed:
                raise SystemExit(f"The original could not be measured: {measurement.failure}")
            self._reference = measurement.reference
        self.readings.append((speed, settings, measurement.command))
        print_progress(f"{len(self.readings)}: {speed:.1f} tokens/s, {describe(settings) or 'the original'}")
        return speed

    def launch(self, settings, **order):
        number = len(self.readings)
        purpose = "screen" if self._reference else "calibrate"
        ordered = TrialOrdered(trial=number, node=0, purpose=purpose, seed=number, seconds=_LAUNCH_SECONDS, **order)
        job = trial.Job(self._spec, self._survey, ordered, settings, self._reference)
        return asyncio.run(undisturbed(partial(trial.measure, job, self._store, self._prepared)))

    def _has_failed(self, measurement):
        if measurement.failure or metrics.first_error(measurement.runs[0]):
            return True
        divergence = metrics.kl_divergence(measurement.probe) if measurement.probe else None
        return (divergence or 0) > self._spec.goal.accuracy.max_kl


def by_hand(setup, settings):
    return Answer(settings=settings, command=Server(setup).launch(settings).command, launches=0)


def tune(setup, peer, seed):
    server = Server(setup)
    peers.tune(peer, server, noise=0, launches=setup.launches + peers.FINAL_LAUNCHES, seed=seed)
    original, _, _ = server.readings[0]
    speed, settings, command = max(server.readings, key=lambda reading: reading[0])
    return Answer(settings=settings, command=command, launches=len(server.readings), claimed=speed / original)

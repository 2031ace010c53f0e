"""Optuna's samplers, with the playbook's knobs, Arbor's load and Arbor's accuracy probe.

They start from the defaults, count a crash or a loss of accuracy as the worst result, and hand back their best reading.
They spend nothing on confirming it, and a launch that other programs disturb is repeated free of charge.
"""

import asyncio
import hashlib
from collections import defaultdict
from functools import partial

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from arbor_cli.local.programs.cache import print_progress
from arbor_profiler import trial
from arbor_profiler.survey import survey
from arbor_schemas.analysis import metrics
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Command
from arbor_schemas.settings import describe
from arbor_specialists import playbook
from benchmarks.headline.setup import Answer
from benchmarks.idle import undisturbed

SAMPLERS = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
BY_HAND = {"prepare:quantize": "BF16", "--parallel": "8"}
_DEFAULT = "default"
optuna.logging.set_verbosity(optuna.logging.ERROR)


class Rig:
    """Launches trials. It is also their store of artifacts, on disk so that a run can be resumed."""

    def __init__(self, setup):
        self.spec = setup.spec()
        self._folder = setup.folder
        self.survey = asyncio.run(survey(self.spec))

    async def put(self, data):
        digest = hashlib.sha256(data).hexdigest()
        (self._folder / digest).write_bytes(data)
        return digest

    async def get(self, digest):
        return (self._folder / digest).read_bytes()

    def launch(self, settings, number, seconds, reference=None, **order):
        purpose = "screen" if reference else "calibrate"
        ordered = TrialOrdered(trial=number, node=0, purpose=purpose, seed=number, seconds=seconds, **order)
        job = trial.Job(self.spec, self.survey, ordered, settings, reference)
        return asyncio.run(undisturbed(partial(trial.measure, job, self, self._folder / "prepared")))


def by_hand(setup):
    return Answer(settings=BY_HAND, command=Rig(setup).launch(BY_HAND, 0, 600).command, launches=0)


def tune(setup, sampler):
    rig = Rig(setup)
    knobs = defaultdict(dict)
    for action in playbook.actions(playbook.load(rig.survey.engine), rig.survey, rig.spec.workload):
        if rig.survey.settings.get(action.key) != action.value:
            knobs[action.key][str(action.value)] = action.settings
    storage = JournalStorage(JournalFileBackend(str(setup.folder / "study.log")))
    study = optuna.create_study(
        storage=storage, study_name="peer", direction="maximize", sampler=SAMPLERS[sampler](), load_if_exists=True
    )
    while _seconds_left(setup, study) > 1:
        if not _completed(study):
            study.enqueue_trial(dict.fromkeys(knobs, _DEFAULT))
        _run_trial(rig, study, knobs, _seconds_left(setup, study))
    best = study.best_trial
    original = _completed(study)[0]
    return Answer(
        settings=best.user_attrs["settings"],
        command=Command(**best.user_attrs["command"]),
        launches=len(_completed(study)),
        claimed=best.value / original.value,
    )


def _seconds_left(setup, study):
    return setup.minutes * 60 - sum(done.user_attrs["seconds"] for done in _completed(study))


def _completed(study):
    return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])


def _run_trial(rig, study, knobs, seconds):
    """Only a reading that would be the best is probed, which saves the peers that time."""
    suggestion = study.ask()
    first = not _completed(study)
    settings = {}
    for key, values in knobs.items():
        choice = suggestion.suggest_categorical(key, [_DEFAULT, *values])
        settings |= values.get(choice, {})
    floor = None if first else study.best_value
    reference = None if first else study.user_attrs["reference"]
    measurement = rig.launch(settings, suggestion.number, seconds, reference, probe=True, floor=floor)
    broken = measurement.failure or metrics.first_error(measurement.runs[0])
    damaged = measurement.probe and (metrics.kl_divergence(measurement.probe) or 0) > rig.spec.goal.accuracy.max_kl
    score = 0 if broken or damaged else metrics.score(measurement, rig.spec.goal)
    if first and not score:
        raise SystemExit(f"The original could not be measured: {measurement.failure}")
    if first:
        study.set_user_attr("reference", measurement.reference)
    suggestion.set_user_attr("settings", settings)
    suggestion.set_user_attr("command", measurement.command.model_dump() if measurement.command else None)
    suggestion.set_user_attr("seconds", measurement.seconds)
    study.tell(suggestion, score)
    print_progress(f"{suggestion.number} {score:.1f} tokens/s: {describe(settings) or 'original'}")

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
from benchmarks.headline.setting import Answer
from benchmarks.idle import undisturbed

SAMPLERS = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
BY_HAND = {"prepare:quantize": "BF16", "--parallel": "8"}
_DEFAULT = "default"
optuna.logging.set_verbosity(optuna.logging.ERROR)


class Rig:
    """Also the store of artifacts, on disk so that a run can be resumed."""

    def __init__(self, setting):
        self.spec, self._folder = setting.spec(), setting.folder
        self.survey = asyncio.run(survey(self.spec))

    async def put(self, data):
        (self._folder / (digest := hashlib.sha256(data).hexdigest())).write_bytes(data)
        return digest

    async def get(self, digest):
        return (self._folder / digest).read_bytes()

    def launch(self, settings, number, seconds, reference=None, **order):
        purpose = "screen" if reference else "calibrate"
        ordered = TrialOrdered(trial=number, node=0, purpose=purpose, seed=number, seconds=seconds, **order)
        job = trial.Job(self.spec, self.survey, ordered, settings, reference)
        return asyncio.run(undisturbed(partial(trial.measure, job, self, self._folder / "prepared")))


def by_hand(setting):
    return Answer(settings=BY_HAND, command=Rig(setting).launch(BY_HAND, 0, 600).command, launches=0)


def tune(setting, sampler):
    rig, knobs = Rig(setting), defaultdict(dict)
    for action in playbook.actions(playbook.load(rig.survey.engine), rig.survey, rig.spec.workload):
        if rig.survey.settings.get(action.key) != action.value:
            knobs[action.key][str(action.value)] = action.settings
    storage = JournalStorage(JournalFileBackend(str(setting.folder / "study.log")))
    study = optuna.create_study(
        storage=storage, study_name="peer", direction="maximize", sampler=SAMPLERS[sampler](), load_if_exists=True
    )
    while (left := setting.minutes * 60 - sum(t.user_attrs["seconds"] for t in _done(study))) > 1:
        if not _done(study):
            study.enqueue_trial(dict.fromkeys(knobs, _DEFAULT))
        _try(rig, study, knobs, left)
    best, original = study.best_trial, _done(study)[0]
    return Answer(
        settings=best.user_attrs["settings"],
        command=Command(**best.user_attrs["command"]),
        launches=len(_done(study)),
        claimed=best.value / original.value,
    )


def _done(study):
    return study.get_trials(states=[optuna.trial.TrialState.COMPLETE])


def _try(rig, study, knobs, seconds):
    """Only a reading that would be the best is probed, which saves the peers that time."""
    asked, first = study.ask(), not _done(study)
    chosen = [values.get(asked.suggest_categorical(key, [_DEFAULT, *values]), {}) for key, values in knobs.items()]
    settings = {key: value for each in chosen for key, value in each.items()}
    floor, reference = (None, None) if first else (study.best_value, study.user_attrs["reference"])
    found = rig.launch(settings, asked.number, seconds, reference, probe=True, floor=floor)
    broken = found.failure or any(sample.error for sample in found.runs[0].samples)
    damaged = found.probe and (metrics.divergence(found.probe) or 0) > rig.spec.goal.accuracy.max_kl
    score = 0 if broken or damaged else metrics.score(found, rig.spec.goal)
    if first and not score:
        raise SystemExit(f"The original could not be measured: {found.failure}")
    if first:
        study.set_user_attr("reference", found.reference)
    asked.set_user_attr("settings", settings)
    asked.set_user_attr("command", found.command and found.command.model_dump())
    asked.set_user_attr("seconds", found.seconds)
    study.tell(asked, score)
    print_progress(f"{asked.number} {score:.1f} tokens/s: {describe(settings) or 'original'}")

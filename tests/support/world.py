"""A server that exists only as arithmetic, and a profiler's report of launching it."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from arbor_schemas.analysis import metrics
from arbor_schemas.measurements import Command, Failure, Measurement, Probe, Run, Sample
from arbor_schemas.profiles import Profile
from arbor_schemas.spec import Budget, Knob, Serve, Spec, Workload
from arbor_schemas.survey import Hardware, Survey


def crash(line, stage="start", kind="exit"):
    """A fault that fails the launch, with this line in its log."""
    failure = Failure(stage=stage, kind=kind, message=line, exit_code=1 if kind == "exit" else None, log_tail=(line,))
    return lambda measurement: measurement.model_copy(update={"failure": failure, "runs": (), "probe": None})


def damage(kl=0.2, differed=50):
    probe = Probe(prefill_kl=(kl,), decode_kl=(kl,), compared=200, differed=differed)
    return lambda measurement: measurement.model_copy(update={"probe": measurement.probe and probe})


def hang():
    return crash("the server sent nothing for 300 s under load", stage="load", kind="timeout")


def reads(**fields):
    """A fault that sets fields of the measurement."""
    return lambda measurement: measurement.model_copy(update=fields)


def each_run(**fields):
    return lambda m: m.model_copy(update={"runs": tuple(run.model_copy(update=fields) for run in m.runs)})


def each_sample(change):
    """A fault that rewrites every request's sample."""

    def fault(measurement):
        runs = [run.model_copy(update={"samples": tuple(map(change, run.samples))}) for run in measurement.runs]
        return measurement.model_copy(update={"runs": tuple(runs)})

    return fault


@dataclass
class World:
    knobs: dict[str, list[str]]  # the first value is the default
    speed: Callable = lambda settings: 1.0  # the truth, as a multiple of the original's
    fault: Callable = lambda settings, trial: None  # gives a function that spoils the measurement, or None
    noise: float = 0.03  # between launches, in logs
    drift: float = 0  # amplitude of a slow swing in the host's speed
    launch_seconds: float = 60
    profile: Callable = lambda settings: {}  # the share of each category
    model: str = "model"
    options: dict = field(default_factory=dict)  # more of the campaign file
    hardware: str = ""  # its name

    def spec(self, launches):
        knobs = tuple(Knob(flag=key, default=values[0], values=tuple(values)) for key, values in self.knobs.items())
        sections = {
            "serve": Serve(command=("server", "--port", "{port}"), engine="custom"),
            "workload": Workload(concurrency=4, requests=4),
            "budget": Budget(time=1e6, launches=launches),
        }
        return Spec(knobs=knobs, **sections | self.options)

    def survey(self):
        return Survey(
            engine="custom",
            model=self.model,
            hardware=Hardware(name=self.hardware),
            settings={key: values[0] for key, values in self.knobs.items()},
        )

    def truth(self, settings):
        return self.speed(self.survey().settings | settings)

    def launch(self, state, trial, now):
        order, settings = trial.order, state.effective(trial.settings)
        if order.purpose == "profile":
            profile = Profile(source="simulated", categories=self.profile(settings))
            return Measurement(seconds=self.launch_seconds, profile=profile)
        luck = random.Random(f"{state.started.seed}/{trial.id}").gauss(0, self.noise)
        swing = self.drift * math.sin(state.started.seed + now / (10 * self.launch_seconds))
        speed = 100 * self.speed(settings) * math.exp(luck + swing)
        workload = state.spec.workload
        requests = order.requests or workload.requests
        if order.send_seconds is not None:
            pace = workload.rate or speed / workload.output_tokens[0]
            wave = workload.concurrency or 1
            in_time = wave * (1 + math.ceil(order.send_seconds * pace / wave))
            requests = min(requests, max(workload.least_requests, in_time))
        sweep = [(level, workload.requests) for level in workload.sweep if order.sweep]
        levels = [(workload.concurrency, requests), *sweep]
        measurement = Measurement(
            command=Command(words=("server", *(word for item in trial.settings.items() for word in map(str, item)))),
            seconds=self.launch_seconds,
            context=4096,
            runs=tuple(_run(workload, level, order.seed, speed, count) for level, count in levels),
        )
        if order.probe and (order.floor is None or metrics.score(measurement, state.spec.goal) >= order.floor):
            probe = Probe(prefill_kl=(0.001,), decode_kl=(0.001,), compared=200, differed=2)
            measurement = measurement.model_copy(
                update={"probe": probe} if state.reference else {"reference": "0" * 64}
            )
        if order.profile_above is not None and metrics.score(measurement, state.spec.goal) > order.profile_above:
            profile = Profile(source="simulated", categories=self.profile(settings))
            measurement = measurement.model_copy(update={"profile": profile})
        spoil = self.fault(settings, trial)
        return spoil(measurement) if spoil else measurement


def _run(workload, concurrency, seed, speed, requests):
    tokens = workload.output_tokens[0]
    done = requests * tokens / speed
    sample = Sample(0, done / 4, done, tokens, tokens, 4 * tokens, workload.input_tokens[0])
    return Run(concurrency=concurrency, prompts=f"{seed}/{concurrency}/{requests}", samples=(sample,) * requests)

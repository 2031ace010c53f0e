"""One launch from start to end: prepare, start, load, probe, stop. Whatever happens becomes a measurement."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from arbor_eventstore.artifacts import Store
from arbor_profiler import hardware, load, probe, prompts, render, sensors, server, sweeping, task
from arbor_profiler.capture import Capture
from arbor_profiler.client import RequestFailed, TimedOut
from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.output import Output, decisive
from arbor_profiler.process import Launcher
from arbor_profiler.secrets import Secrets
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.place import Place, own_command
from arbor_profiler.telemetry import Watch
from arbor_profiler.traffic import Traffic
from arbor_profiler.usage import Meter
from arbor_schemas import metrics
from arbor_schemas.building import SOURCE
from arbor_schemas.datasets import Conversation, Prompts, Questions
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Command, Failure, Measurement, Run
from arbor_schemas.settings import BUILD, PATCH, PREPARE, Settings
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey


@dataclass(frozen=True)
class Job:
    spec: Spec
    survey: Survey
    order: TrialOrdered
    settings: Settings
    reference: str | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    context: int | None = None  # the original's, once it is known
    campaign: str = "campaign"
    patches: Sequence[str] = ()  # artifacts
    devices: Sequence[str] = ()  # its own; without any, all that the campaign may use

    def gpus(self) -> list[hardware.Gpu]:
        pool = hardware.gpus(self.spec.serve) if self.survey.hardware.kind != "cpu" else []
        return [gpu for gpu in pool if not self.devices or gpu.uuid in self.devices]


async def measure(job: Job, store: Store, folder: Path, locks: tuple[int, ...] = ()) -> Measurement:
    """Returns, or is cancelled, only once the server has exited."""
    with sensors.opened(gpus := job.gpus()) as opened:
        return await _Trial(job, store, folder, locks, Watch(gpus, opened, folder)).run()


class _Trial:
    def __init__(self, job: Job, store: Store, folder: Path, locks: tuple[int, ...], watch: Watch) -> None:
        self.job, self.store, self.folder, self.locks, self.watch = job, store, folder, locks, watch
        self.secrets = Secrets(os.environ)
        self.output = Output(self.secrets)
        self.grace = min(3, job.order.seconds / 20)  # twice this is kept back for stopping
        self.stage: Literal["prepare", "start", "load", "probe", "task", "profile"] = "prepare"
        self.capture: Capture | None = None
        self.place: Place | None = None  # the copy of the source
        self.settings, self.confinement = Settings(), dict[str, str]()  # once prepared
        self.result = Measurement(
            devices=ENGINES[job.survey.engine].devices(job.survey, job.survey.settings | job.settings)
        )

    def note(self, **findings: Any) -> None:
        self.result = self.result.model_copy(update=findings)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.note(**{name: round(time.monotonic() - start, 3)})

    async def run(self) -> Measurement:
        with self.timing("seconds"):
            await self._report(await self._attempt())
        return self.result

    async def _attempt(self) -> Fault | None:
        limit = asyncio.timeout(self.job.order.seconds - 2 * self.grace)
        try:
            async with limit:
                await self._launch()
        except Exception as error:
            if limit.expired():
                return Fault("budget", f"the trial's {self.job.order.seconds:.3g} s ran out")
            return error if isinstance(error, Fault) else Fault("host", f"{type(error).__name__}: {error}")
        return None

    async def _report(self, fault: Fault | None) -> None:
        self.note(telemetry=self.watch.report(), profile=self.capture and self.capture.result(fault))
        fault = None if self.result.profile else fault
        log = await asyncio.to_thread(self.output.text)
        try:
            self.note(log=await self.store.put(log.encode()) if log else None)
        except Exception as error:
            fault = fault or Fault("host", f"the server's log could not be stored: {error!r}")
        if fault:
            message, tail = self.secrets.redact(str(fault))[:1000], await asyncio.to_thread(decisive, log)
            failure = Failure(
                stage=self.stage, kind=fault.kind, message=message, exit_code=fault.exit_code, log_tail=tail
            )
            self.note(failure=failure)

    async def _launch(self) -> None:
        spec, survey, order = self.job.spec, self.job.survey, self.job.order
        own = self.job.gpus()
        confined = own and (spec.serve.devices or own != hardware.gpus(spec.serve))
        env = self.confinement = hardware.confine(own) if confined else {}
        cwd = Path(spec.serve.cwd).absolute()
        launcher = Launcher(cwd, self.secrets, self.output, {**spec.serve.env, **env}, self.locks, self.grace)
        with self.timing("prepare_seconds"):
            self.place = await self._build(launcher)
            self.settings = await self._prepare(launcher)
        self.note(command=self._command({}, pasted=True).at())
        await self.watch.before_launch()
        if order.purpose == "profile":
            self.capture = Capture(spec.serve.profile or (), survey, launcher, self._traffic)
            await self.capture.run()
        else:
            await self._measure(launcher)

    async def _measure(self, launcher: Launcher) -> None:
        async with self._serving({}, launcher) as running:
            order = self.job.order
            batches = prompts.plan(self.job.spec.workload, order.seed, order.sweep, await self._dataset(running))
            if await self._load(running, batches):
                await self._check_accuracy(running, launcher)

    def _command(self, added: Settings, pasted: bool = False) -> Command:
        command = render.configure(self.job.spec.serve, self.job.survey, self.settings | added)
        if not pasted:
            return Command(words=command.words, env={**command.env, **self.confinement})
        serve = self.job.spec.serve  # the user gets the devices that they asked for, not those that were free
        asked = hardware.confine(hardware.gpus(serve)) if serve.devices and self.confinement else {}
        return Command(words=command.words, env={**command.env, **asked}).filled(SOURCE, serve.source or SOURCE)

    @asynccontextmanager
    async def _serving(self, added: Settings, launcher: Launcher) -> AsyncIterator[server.Server]:
        self.stage, job, command = "start", self.job, self._command(added)
        if self.place:
            # A server keeps its compile caches beside its copy, and may write the traces that are asked of it.
            (caches := self.place.tree.with_name(".caches")).mkdir(exist_ok=True)
            traces = [Path(value) for value in added.values() if isinstance(value, str) and Path(value).is_absolute()]
            prepared = (value for key, value in self.settings.items() if job.settings.get(key) != value)
            listed = (value for knob in job.spec.knobs for value in knob.values)
            trusted = [*job.spec.serve.command, *map(str, (*listed, *prepared))]  # and never a specialist's words
            launcher = self.place.enter(launcher, trusted, devices=True, scratch=caches, outputs=traces)
        async with server.start(command, job.spec, job.survey, launcher, job.order.seed) as running:
            self.note(context=running.context)
            yield running

    @asynccontextmanager
    async def _traffic(self, added: Settings, launcher: Launcher) -> AsyncIterator[Traffic]:
        async with self._serving(added, launcher) as running:
            self.stage, job = "profile", self.job
            yield Traffic(running, job.spec.workload, job.order.seed, await self._dataset(running), self.secrets.redact)

    async def _build(self, launcher: Launcher) -> Place | None:
        job = self.job
        if job.spec.serve.source is None:
            return None
        patches = [await self.store.get(digest) for digest in job.patches]
        builds = Builds(job.spec.serve, self.folder, job.campaign, "source" in job.inputs)
        return await builds.get(launcher, job.settings, patches)

    async def _prepare(self, launcher: Launcher) -> Settings:
        """Prepared files are made by the user's own programs, which no specialist has touched."""
        serve, survey, settings = self.job.spec.serve, self.job.survey, Settings()
        for key, value in self.job.settings.items():
            if not key.startswith((PREPARE, BUILD, PATCH)):
                settings[key] = value
            elif key.startswith(PREPARE) and value != survey.settings.get(key):
                engine, step = ENGINES[survey.engine], key.removeprefix(PREPARE)
                settings |= await engine.prepare(step, value, survey, own_command(serve), launcher, self.folder)
        sweeping.used(self.job.campaign, settings.values(), self.folder)
        return settings

    async def _dataset(self, running: server.Server) -> Sequence[Conversation]:
        job, digest, context = self.job, self.job.inputs.get("prompts"), self.job.context or running.context
        dataset = Prompts.model_validate_json(await self.store.get(digest)).rows if digest else ()
        if dataset and context:
            dataset = prompts.fitting(dataset, context - job.spec.workload.output_tokens[1])
        return dataset

    async def _load(self, running: server.Server, batches: list[prompts.Batch]) -> bool:
        """False if the first run is a clear loss."""
        self.stage, spec, floor = "load", self.job.spec, self.job.order.floor
        for batch in batches:
            meter = Meter([] if spec.serve.stop else running.process.family(), self.watch.under_load)
            await self._time(
                running,
                load.Load(running.client, spec.workload.api, *batch, self.secrets.redact, running.template, meter),
            )
            if floor is not None and metrics.score(self.result, spec.goal) < floor:
                return False
        return True

    async def _time(self, running: server.Server, timed: load.Load) -> None:
        try:
            await running.process.outlives(timed.drive())
        finally:
            self.note(runs=(*self.result.runs, timed.run))
        if timed.errors:
            await running.process.check(load.DYING)
        if timed.errors == len(timed.samples):
            raise Fault("error", f"every request failed, the first with {timed.samples[0].error}")

    async def _check_accuracy(self, running: server.Server, launcher: Launcher) -> None:
        try:
            if self.job.order.probe:
                with self.timing("probe_seconds"):
                    await running.process.outlives(self._probe(running))
            if self.job.order.thorough:
                with self.timing("task_seconds"):
                    await running.process.outlives(self._task(running, launcher))
        except RequestFailed as error:
            await running.process.check(load.DYING)
            raise Fault(
                "timeout" if isinstance(error, TimedOut) else "error", f"the {self.stage} gave {error}"
            ) from error

    async def _probe(self, running: server.Server) -> None:
        self.stage, concurrency = "probe", _concurrency(self.result.runs[0])
        if self.job.reference:
            self.note(probe=await probe.compare(running.client, concurrency, await self.store.get(self.job.reference)))
        elif self.job.order.purpose == "calibrate":
            self.note(reference=await self.store.put(await probe.record(running.client, concurrency)))

    async def _task(self, running: server.Server, launcher: Launcher) -> None:
        self.stage, spec = "task", self.job.spec
        if digest := self.job.inputs.get("questions"):
            questions = Questions.model_validate_json(await self.store.get(digest)).rows
            self.note(task=await task.answer(running.client, spec, questions, _concurrency(self.result.runs[0])))
        elif spec.goal.accuracy.command:
            self.note(task=await task.run(spec.goal.accuracy.command, running.client, running.key, launcher))


def _concurrency(run: Run) -> int:
    """At a fixed rate, the mean number of requests in flight."""
    return run.concurrency or math.ceil(sum(s.done - s.sent for s in run.samples) / metrics.duration(run)) or 1

"""One launch from start to end: prepare, start, measure, profile, stop. Any outcome becomes a measurement."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from arbor_eventstore.artifacts import Store
from arbor_profiler import cleanup, server
from arbor_profiler.command import render
from arbor_profiler.draft import Draft
from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.host import hardware, sensors
from arbor_profiler.host.telemetry import Watch
from arbor_profiler.load import prompts
from arbor_profiler.measuring import Measuring
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output, decisive
from arbor_profiler.process.secrets import Secrets
from arbor_profiler.profiling.capture import Capture, scratch, wraps
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.place import Place, own_command
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.datasets import Conversation, Prompts
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Command, Failure, Measurement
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
        self.capture: Capture | None = None  # once a profile has been begun
        self.place: Place | None = None  # the copy of the source
        self.settings, self.confinement = Settings(), dict[str, str]()  # once prepared
        devices = ENGINES[job.survey.engine].devices(job.survey, job.survey.settings | job.settings)
        self.draft = Draft(Measurement(devices=devices))

    async def run(self) -> Measurement:
        with self.draft.timing("seconds"):
            await self._report(await self._attempt())
        return self.draft.result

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
        profile = self.capture and self.capture.result(fault)
        self.draft.note(profile=profile)
        if not (profile and self.draft.result.runs):  # or it was taken before the profile
            self.draft.note(telemetry=self.watch.report())
        fault = None if profile else fault
        log = await asyncio.to_thread(self.output.text)
        try:
            self.draft.note(log=await self.store.put(log.encode()) if log else None)
        except Exception as error:
            fault = fault or Fault("host", f"the server's log could not be stored: {error!r}")
        if fault:
            message, tail = self.secrets.redact(str(fault))[:1000], await asyncio.to_thread(decisive, log)
            failure = Failure(
                stage=self.draft.stage, kind=fault.kind, message=message, exit_code=fault.exit_code, log_tail=tail
            )
            self.draft.note(failure=failure)

    async def _launch(self) -> None:
        spec, survey, order = self.job.spec, self.job.survey, self.job.order
        own = self.job.gpus()
        confined = own and (spec.serve.devices or own != hardware.gpus(spec.serve))
        env = self.confinement = hardware.confine(own) if confined else {}
        cwd = Path(spec.serve.cwd).absolute()
        launcher = Launcher(cwd, self.secrets, self.output, {**spec.serve.env, **env}, self.locks, self.grace)
        with self.draft.timing("prepare_seconds"):
            self.place = await self._build(launcher)
            self.settings = await self._prepare(launcher)
        self.draft.note(command=self._command({}, pasted=True).at())
        await self.watch.before_launch()
        capture = Capture(spec.serve.profile or (), survey, launcher, self._traffic)
        if order.purpose == "profile":
            self.capture = capture
            await capture.run()
        elif order.profile_above is None or wraps(capture.command):
            async with self._measured({}, launcher):
                pass
        else:
            async with scratch(launcher) as folder:
                await self._with_profiler(capture, folder, order.profile_above)

    async def _with_profiler(self, capture: Capture, folder: Path, above: float) -> None:
        """Only the original gets a launch without the profiler's settings: in any other, the change is what failed."""
        added = capture.engine_settings(folder)
        before, start = self.draft.result, time.monotonic()
        try:
            await self._measure_and_profile(capture, folder, above, added)
        except Fault as fault:
            if self.capture or not added or self.job.order.purpose != "calibrate":
                raise
            capture.without_engine(fault)
            self.draft.result = before
            self.draft.note(profile_seconds=round(time.monotonic() - start, 3))
            self.output.clear()  # or the Critic would diagnose the next launch by this one's errors
            await self.watch.before_relaunch()
            await self._measure_and_profile(capture, folder, above, None)

    async def _measure_and_profile(self, capture: Capture, folder: Path, above: float, added: Settings | None) -> None:
        async with self._measured(added or {}, capture.launcher) as measured:
            if measured.score > above:
                traffic = measured.traffic()
                self.draft.note(telemetry=self.watch.report())  # what a profiler does to the host is not the server's
                self.draft.stage, self.capture = "profile", capture
                with self.draft.timing("profile_seconds"):
                    await capture.follow(traffic, folder, with_engine=added is not None)

    @asynccontextmanager
    async def _measured(self, added: Settings, launcher: Launcher) -> AsyncIterator[Measuring]:
        """Measures a server, and leaves it running meanwhile."""
        job = self.job
        async with self._serving(added, launcher) as running:
            measuring = Measuring(
                server=running,
                spec=job.spec,
                order=job.order,
                dataset=await self._dataset(running),
                reference=job.reference,
                questions=job.inputs.get("questions"),
                store=self.store,
                launcher=launcher,
                watch=self.watch,
                draft=self.draft,
            )
            await measuring.run()
            yield measuring

    def _command(self, added: Settings, pasted: bool = False) -> Command:
        command = render.configure(self.job.spec.serve, self.job.survey, self.settings | added)
        if not pasted:
            return Command(words=command.words, env={**command.env, **self.confinement})
        serve = self.job.spec.serve  # the user gets the devices that they asked for, not those that were free
        asked = hardware.confine(hardware.gpus(serve)) if serve.devices and self.confinement else {}
        return Command(words=command.words, env={**command.env, **asked}).filled(SOURCE, serve.source or SOURCE)

    @asynccontextmanager
    async def _serving(self, added: Settings, launcher: Launcher) -> AsyncIterator[server.Server]:
        self.draft.stage, job, command = "start", self.job, self._command(added)
        if self.place:
            # A server keeps its compile caches beside its copy, and may write the traces that are asked of it.
            (caches := self.place.tree.with_name(".caches")).mkdir(exist_ok=True)
            traces = [Path(value) for value in added.values() if isinstance(value, str) and Path(value).is_absolute()]
            prepared = (value for key, value in self.settings.items() if job.settings.get(key) != value)
            listed = (value for knob in job.spec.knobs for value in knob.values)
            trusted = [*job.spec.serve.command, *map(str, (*listed, *prepared))]  # and never a specialist's words
            launcher = self.place.enter(launcher, trusted, devices=True, scratch=caches, outputs=traces)
        async with server.start(command, job.spec, job.survey, launcher, job.order.seed) as running:
            self.draft.note(context=running.context)
            yield running

    @asynccontextmanager
    async def _traffic(self, added: Settings, launcher: Launcher) -> AsyncIterator[Traffic]:
        async with self._serving(added, launcher) as running:
            self.draft.stage, job = "profile", self.job
            workload, dataset = job.spec.workload, await self._dataset(running)
            requests = job.order.requests or workload.requests
            yield Traffic(running, workload, job.order.seed, dataset, self.secrets.redact, requests)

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
        cleanup.used(self.job.campaign, settings.values(), self.folder)
        return settings

    async def _dataset(self, running: server.Server) -> Sequence[Conversation]:
        job, digest, context = self.job, self.job.inputs.get("prompts"), self.job.context or running.context
        dataset = Prompts.model_validate_json(await self.store.get(digest)).rows if digest else ()
        if dataset and context:
            dataset = prompts.fitting(dataset, context - job.spec.workload.output_tokens[1])
        return dataset

"""One launch from start to end: prepare, start, measure, profile, stop. Any outcome becomes a measurement."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from arbor_common.campaigns import run_until
from arbor_eventstore.artifacts import Held, Store
from arbor_profiler import cleanup, dispatch, launch_store, remote, render, server
from arbor_profiler.command import wrappers
from arbor_profiler.draft import DraftMeasurement
from arbor_profiler.engines import ENGINES
from arbor_profiler.errors import Fault
from arbor_profiler.host import compile_caches, hardware, open_files, sensors
from arbor_profiler.host.telemetry import HostMonitor
from arbor_profiler.load import fitting
from arbor_profiler.load.running_server import RunningServer
from arbor_profiler.measuring import Measurer
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.process.output import Output, error_excerpt
from arbor_profiler.process.progress import StartProgress
from arbor_profiler.process.secrets import Secrets
from arbor_profiler.profiling import log_warnings
from arbor_profiler.profiling.capture import ProfileCapture, trace_folder
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.source.builds import Builds
from arbor_profiler.source.source_copy import SourceCopy, command_on_users_tree
from arbor_profiler.stalls import StallWatch
from arbor_schemas.build_commands import SOURCE
from arbor_schemas.datasets import Conversation, Prompts
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Command, Failure, Measurement
from arbor_schemas.settings import BUILD, PATCH, PREPARE, Settings
from arbor_schemas.spec import Spec
from arbor_schemas.survey import Survey

_MAX_MODEL_NAME = 300  # characters


@dataclass(frozen=True)
class Job:
    spec: Spec
    survey: Survey
    order: TrialOrdered
    settings: Settings
    reference: str | None = None  # the digest of the original's answers to the accuracy probe
    inputs: Mapping[str, str] = field(default_factory=dict)  # the digests of the campaign's datasets and source
    context: int | None = None  # the original's context size, once it is known
    campaign: str = "campaign"
    patches: Sequence[str] = ()  # digests
    devices: Sequence[str] = ()  # if empty, all that the campaign may use
    url: str | None = None  # of a server that is already running, and is measured in place of a launch

    def gpus(self) -> list[hardware.Gpu]:
        on_our_gpus = self.survey.hardware.kind != "cpu" and not self.url
        pool = hardware.campaign_gpus(self.spec.serve) if on_our_gpus else []
        return [gpu for gpu in pool if not self.devices or gpu.uuid in self.devices]

    def artifacts(self) -> list[str]:
        """The digests of all that the launch may read."""
        reference = self.reference if self.order.probe else None
        questions = self.inputs.get("questions") if self.order.thorough else None
        return list(filter(None, (*self.patches, self.inputs.get("prompts"), reference, questions)))


async def measure(job: Job, store: Store, folder: Path, locks: tuple[int, ...] = ()) -> Measurement:
    """Returns, or is cancelled, only once the server has exited."""
    open_files.raise_limit()
    held = await launch_store.fetch_inputs(job.artifacts(), store)
    gpus = job.gpus()
    with sensors.open_sensors(gpus) as gpu_sensors:
        trial = _Trial(job, held, folder, locks, HostMonitor(gpus, gpu_sensors, folder))
        with StallWatch(lambda: trial.draft.stage) as stalls:
            measurement = await run_until(trial.run(), stalls.until_spoiled())
    if measurement is None or stalls.spoils(measurement):
        return stalls.void_measurement()
    return await launch_store.store_outputs(measurement, held, store)


class _Trial:
    def __init__(self, job: Job, store: Held, folder: Path, locks: tuple[int, ...], monitor: HostMonitor) -> None:
        self.job = job
        self.store = store
        self.folder = folder
        self.locks = locks
        self.monitor = monitor
        self.engine = ENGINES[job.survey.engine]
        self.secrets = Secrets(os.environ)
        self.output = Output(self.secrets)
        self.grace = min(3, job.order.seconds / 20)  # twice this is reserved for stopping the server
        devices = self.engine.device_count(job.survey, job.survey.settings | job.settings)
        self.draft = DraftMeasurement(Measurement(devices=devices))
        self.time_limit = asyncio.timeout(job.order.seconds - 2 * self.grace)
        self.extension = 0.0  # the part of `startup_allowance` that has been granted
        # These are set as the trial proceeds.
        self.gpu_variables: dict[str, str] = {}
        self.source_copy: SourceCopy | None = None
        self.settings = Settings()  # the job's flags and variables, with those that name prepared files
        self.capture: ProfileCapture | None = None  # once profiling has begun

    async def run(self) -> Measurement:
        with self.draft.timing("seconds"):
            watching = asyncio.create_task(self.monitor.watch_processes())
            try:
                fault = await self._run_within_budget()
            finally:
                watching.cancel()
                await self.monitor.after_launch()  # also when cancelled, since the locks are given up next
            await self._finish(fault)
        return self.draft.result

    async def _run_within_budget(self) -> Fault | None:
        try:
            async with self.time_limit:
                await (self._attach(self.job.url) if self.job.url else self._prepare_and_launch())
        except Exception as error:
            if self.time_limit.expired():
                return Fault("budget", f"the trial's {self.job.order.seconds + self.extension:.3g} s ran out")
            return error if isinstance(error, Fault) else Fault("host", f"{type(error).__name__}: {error}")
        return None

    async def _finish(self, fault: Fault | None) -> None:
        """Adds the profile, the telemetry, the server's log and any failure to the measurement."""
        profile = self.capture.result(fault) if self.capture else None
        self.draft.update(profile=profile)
        has_telemetry = profile is not None and bool(self.draft.result.runs)  # taken just before the profile
        if not has_telemetry:
            self.draft.update(telemetry=self.monitor.report())
        if profile:
            fault = None  # it is a note in the profile
        if not self.job.spec.serve.share_devices and self.monitor.was_intruded(server_failed=fault is not None):
            self.draft.update(telemetry=self.draft.result.telemetry.model_copy(update={"gpu_intruded": True}))
            fault = fault and Fault("host", f"another program came onto the GPU, and {fault}", fault.exit_code)
        log = await asyncio.to_thread(self.output.text)
        if profile:
            self.draft.update(warnings=await asyncio.to_thread(log_warnings.find, log))
        self.draft.update(log=await self.store.put(log.encode()) if log else None)
        if fault:
            failure = Failure(
                stage=self.draft.stage,
                kind=fault.kind,
                message=self.secrets.redact(str(fault))[:1000],
                exit_code=fault.exit_code,
                log_tail=await asyncio.to_thread(error_excerpt, log),
            )
            self.draft.update(failure=failure)

    async def _attach(self, url: str) -> None:
        job = self.job
        launcher = Launcher(Path(job.spec.serve.cwd).absolute(), self.secrets, self.output, grace=self.grace)
        self.draft.stage = "start"
        async with remote.attach(url, job.spec, job.survey.model, launcher, job.order.seed) as running:
            self.draft.update(context=running.context)
            await self._measure(running, launcher)

    async def _prepare_and_launch(self) -> None:
        serve = self.job.spec.serve
        order = self.job.order
        self.gpu_variables = self._gpu_variables()
        env = {**serve.env, **self.gpu_variables}
        launcher = Launcher(Path(serve.cwd).absolute(), self.secrets, self.output, env, self.locks, self.grace)
        with self.draft.timing("prepare_seconds"):
            self.source_copy = await self._build_source(launcher)
            self.settings = await self._prepare_files(launcher)
        self.draft.update(command=self._command_for_user().with_port())
        await self.monitor.before_launch()
        if self.monitor.occupied_before and not serve.share_devices:
            raise Fault("host", "the server was not started")

        capture = ProfileCapture(
            serve.profile or (), self.job.survey, launcher, self._start_for_profile, self.source_copy
        )
        if order.purpose == "profile":
            self.capture = capture
            await capture.launch_and_record()
        elif order.profile_above is None or capture.wraps_server:
            async with self._start_server({}, launcher) as running:
                await self._measure(running, launcher)
        else:
            async with trace_folder(launcher) as folder:
                await self._launch_with_profiler(capture, folder, order.profile_above)

    async def _launch_with_profiler(self, capture: ProfileCapture, folder: Path, min_score: float) -> None:
        """If the original fails under the profiler's settings, it is launched again without them.

        No other configuration is, since there the change is the likely cause.
        """
        profiler_settings = capture.engine_settings(folder)
        before = self.draft.result
        start = time.monotonic()
        try:
            await self._measure_and_profile(capture, folder, min_score, profiler_settings)
        except Fault as fault:
            was_measured = self.capture is not None
            if was_measured or not profiler_settings or self.job.order.purpose != "calibrate":
                raise
            capture.note_engine_profiler_failure(fault)
            self.draft.result = before
            self.draft.update(profile_seconds=round(time.monotonic() - start, 3))
            self.output.clear()  # or the Critic would diagnose the next launch by this one's errors
            await self.monitor.before_relaunch()
            await self._measure_and_profile(capture, folder, min_score, None)

    async def _measure_and_profile(
        self, capture: ProfileCapture, folder: Path, min_score: float, profiler_settings: Settings | None
    ) -> None:
        observing = (profiler_settings or {}) | self.engine.metrics_settings(self.job.survey)
        async with self._start_server(observing, capture.launcher) as running:
            measurer = await self._measure(running, capture.launcher)
            if measurer.score > min_score:
                traffic = measurer.profiling_traffic()
                self.draft.update(telemetry=self.monitor.report())  # before a profiler adds its own load to the host
                self.draft.stage = "profile"
                self.capture = capture
                with self.draft.timing("profile_seconds"):
                    await capture.record_after_timing(
                        traffic, folder, use_engine_profiler=profiler_settings is not None
                    )

    async def _measure(self, running: RunningServer, launcher: Launcher) -> Measurer:
        measurer = Measurer(
            server=running,
            spec=self.job.spec,
            order=self.job.order,
            dataset=await self._load_dataset(running),
            reference=self.job.reference,
            questions=self.job.inputs.get("questions"),
            store=self.store,
            launcher=launcher,
            monitor=self.monitor,
            draft=self.draft,
            is_fresh_server=self.job.url is None,
        )
        await measurer.run()
        return measurer

    def _gpu_variables(self) -> dict[str, str]:
        """Empty where the server would see just its own GPUs anyway."""
        serve = self.job.spec.serve
        gpus = self.job.gpus()
        if not gpus:
            return {}
        is_in_container = bool(wrappers.container_options(serve.command))  # which the host's variables do not limit
        sees_only_these = gpus == (hardware.installed_gpus() if is_in_container else hardware.campaign_gpus(serve))
        if sees_only_these and not serve.devices and not gpus[0].by_uuid:
            return {}
        return hardware.visibility_variables(gpus)

    def _command_for_user(self) -> Command:
        """Names the devices that the user asked for, not those that were free, and the user's own source tree."""
        serve = self.job.spec.serve
        command = render.configure(serve, self.job.survey, self.settings)
        env = dict(command.env)
        if serve.devices and self.gpu_variables:
            env |= hardware.visibility_variables(hardware.campaign_gpus(serve))
        return Command(words=command.words, env=env).substitute(SOURCE, serve.source or SOURCE)

    @asynccontextmanager
    async def _start_server(self, profiler_settings: Settings, launcher: Launcher) -> AsyncIterator[RunningServer]:
        job = self.job
        configured = render.configure(job.spec.serve, job.survey, self.settings | profiler_settings)
        command = Command(words=self._for_container(configured.words), env={**configured.env, **self.gpu_variables})
        self.draft.stage = "start"
        if self.source_copy:
            launcher = self._launcher_in_copy(self.source_copy, launcher, profiler_settings)
        progress = self._start_progress(command, launcher)
        try:
            async with server.start(command, job.spec, job.survey, launcher, job.order.seed, progress) as running:
                model = str(running.client.common_fields["model"])[:_MAX_MODEL_NAME]
                self.draft.update(context=running.context, listed_model=model)
                yield running
        finally:
            self.draft.update(prepare_seconds=round(self.draft.result.prepare_seconds + progress.one_off_seconds, 3))

    def _for_container(self, words: tuple[str, ...]) -> tuple[str, ...]:
        """A container inherits no variable, and forgets what it compiled. Neither addition is in the user's answer."""
        options = wrappers.container_options(words)
        if not options or words[options.start] != "run":
            return words
        added = []
        if not dispatch.is_pinned(self.job.spec.serve):
            for name, value in self.gpu_variables.items():
                added += ["-e", f"{name}={value}"]
        if self.job.survey.engine in ("vllm", "sglang"):
            added += compile_caches.container_volumes(words[options.start : options.stop])
        return (*words[: options.stop], *added, *words[options.stop :])

    def _start_progress(self, command: Command, launcher: Launcher) -> StartProgress:
        """While a start shows progress, its time is not charged to the trial, up to `startup_allowance`."""
        folders = compile_caches.folders(replace(launcher, env=command.env).environment)
        if self.source_copy:
            folders.append(self.source_copy.caches)
        if downloads := self.job.survey.settings.get("--download-dir"):
            folders.append(launcher.cwd / str(downloads))
        free_from = time.monotonic() - self.extension

        def extend() -> None:
            deadline = self.time_limit.when()
            if deadline is not None and not self.time_limit.expired():
                extension = min(time.monotonic() - free_from, self.job.order.startup_allowance)
                self.time_limit.reschedule(deadline + extension - self.extension)
                self.extension = extension

        return StartProgress(partial(compile_caches.total_bytes, folders), extend)

    def _launcher_in_copy(self, copy: SourceCopy, launcher: Launcher, profiler_settings: Settings) -> Launcher:
        """The server may write its compile caches, beside the copy, and the traces that are asked of it."""
        copy.caches.mkdir(exist_ok=True)
        profiler_paths = [Path(value) for value in profiler_settings.values() if isinstance(value, str)]
        trace_folders = [path for path in profiler_paths if path.is_absolute()]
        # A specialist's settings are not trusted: they could name any file.
        knob_values = [str(value) for knob in self.job.spec.knobs for value in knob.values]
        prepared_files = [str(value) for key, value in self.settings.items() if self.job.settings.get(key) != value]
        trusted_words = [*self.job.spec.serve.command, *knob_values, *prepared_files]
        return copy.launcher(launcher, trusted_words, devices=True, home=copy.caches, outputs=trace_folders)

    @asynccontextmanager
    async def _start_for_profile(self, profiler_settings: Settings, launcher: Launcher) -> AsyncIterator[Traffic]:
        order = self.job.order
        workload = self.job.spec.workload
        async with self._start_server(profiler_settings, launcher) as running:
            self.draft.stage = "profile"
            dataset = await self._load_dataset(running)
            requests = order.requests or workload.requests
            yield Traffic(running, workload, order.seed, dataset, self.secrets.redact, requests)

    async def _build_source(self, launcher: Launcher) -> SourceCopy | None:
        job = self.job
        if job.spec.serve.source is None:
            return None
        patches = [await self.store.get(digest) for digest in job.patches]
        builds = Builds(job.spec.serve, self.folder, job.campaign, packed="source" in job.inputs)
        return await builds.get(launcher, job.settings, patches)

    async def _prepare_files(self, launcher: Launcher) -> Settings:
        """Runs the `prepare:` steps, and returns the flags and variables to launch with.

        The steps use the user's own programs, which no specialist has touched.
        """
        survey = self.job.survey
        command = command_on_users_tree(self.job.spec.serve)
        settings = Settings()
        for key, value in self.job.settings.items():
            if not key.startswith((PREPARE, BUILD, PATCH)):
                settings[key] = value
            elif key.startswith(PREPARE) and value != survey.settings.get(key):
                step = key.removeprefix(PREPARE)
                settings |= await self.engine.prepare(step, value, survey, command, launcher, self.folder)
        cleanup.mark_in_use(self.job.campaign, settings.values(), self.folder)
        return settings

    async def _load_dataset(self, running: RunningServer) -> Sequence[Conversation]:
        digest = self.job.inputs.get("prompts")
        if not digest:
            return ()
        rows = Prompts.model_validate_json(await self.store.get(digest)).rows
        context = self.job.context or running.context
        if not rows or not context:
            return rows
        fitted = await asyncio.to_thread(fitting.fit, rows, self.job.spec.workload, context)
        self.draft.update(dataset_fit=fitted.counts)
        return fitted.rows

"""What a trial measures on its running server: the timed run, the sweep, the probe, the task and the soak."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from arbor_eventstore.artifacts import Store
from arbor_profiler.accuracy import probe, task
from arbor_profiler.draft import DraftMeasurement
from arbor_profiler.errors import Fault
from arbor_profiler.host.telemetry import HostMonitor
from arbor_profiler.host.usage import UsageMeter
from arbor_profiler.load import curve, prompts, workers
from arbor_profiler.load.client import RequestFailed, TimedOut
from arbor_profiler.load.run import Load
from arbor_profiler.load.running_server import RunningServer
from arbor_profiler.load.scraping import Scraper, cache_tokens
from arbor_profiler.load.soak import Soaker
from arbor_profiler.load.warm_up import WarmUp
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.profiling.traffic import Traffic
from arbor_schemas.analysis import metrics
from arbor_schemas.datasets import Conversation, Questions, output_range
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Run
from arbor_schemas.spec import Spec, Workload


@dataclass
class Measurer:
    server: RunningServer
    spec: Spec
    order: TrialOrdered
    dataset: Sequence[Conversation]
    reference: str | None  # the digest of an artifact
    questions: str | None  # the digest of an artifact
    store: Store
    launcher: Launcher
    monitor: HostMonitor
    draft: DraftMeasurement
    is_fresh_server: bool  # it was launched for this trial, so it has seen no prompts
    sent: list[prompts.Prompt] = field(default_factory=list)
    soak_rows: int = 0  # of the dataset, that the soak may have sent

    async def run(self) -> None:
        """A clear loss in the timed run skips the rest."""
        self.draft.stage = "load"
        redact = self.launcher.secrets.redact
        warm_up = WarmUp(self.server, self.workload, self.order.seed, redact, self.server.seconds_since_launch())
        if self.spec.goal.chooses_loads:
            await self._run_points(warm_up)
        else:
            await self._run_workload(warm_up)
        if self.order.floor is not None and self.score < self.order.floor:
            return
        # Planned again, so that the sweep counts no prefix as shared with prompts that were never sent.
        sweeps = self.order.sweep and not self.spec.goal.chooses_loads
        for batch in (await self._plan(len(self.sent)))[1:] if sweeps else ():
            await self._warm_up(warm_up, batch)
            await self._timed_run(self._load(*batch))
        await self._check_accuracy()
        if self.order.soak_seconds:
            with self.draft.timing("soak_seconds"):
                await self._soak(self.order.soak_seconds)

    @property
    def score(self) -> float:
        return metrics.score(self.draft.result, self.spec.goal)

    @property
    def workload(self) -> Workload:
        """Where Arbor chooses the loads: at the highest one that holds, or before that is known, at the first."""
        workload = self.spec.workload
        if not self.spec.goal.chooses_loads:
            return workload
        runs = self.draft.result.runs
        return workload.at_load((runs[0].load if runs else None) or curve.first_load(workload, self.order))

    def profiling_traffic(self) -> Traffic:
        """Load for a profile that follows the measurement, with prompts that the server has not seen."""
        timed_run = self.draft.result.runs[0]
        return Traffic(
            server=self.server,
            workload=self.workload,
            seed=self.order.seed,
            dataset=self.dataset,
            redact=self.launcher.secrets.redact,
            requests=len(timed_run.samples),
            timed_run=timed_run,
            sent_texts={prompt.conversation.text for prompt in self.sent},
            prompts_used=self._prompts_used() + self.soak_rows,
        )

    def _prompts_used(self) -> int:
        """The sweep's rows follow those of the full run, even if that was not sent in full."""
        return self.spec.workload.requests + sum(run.requests for run in self.draft.result.runs[1:])

    async def _plan(self, requests: int | None) -> list[prompts.Batch]:
        order = self.order
        return await asyncio.to_thread(
            prompts.plan,
            self.spec.workload,
            order.seed,
            order.sweep,
            self.dataset,
            requests,
            order.pattern,
            self.is_fresh_server,
        )

    def _load(self, batch: list[prompts.Prompt], concurrency: int | None) -> Load:
        return Load(self.server, self.workload, batch, concurrency, self.launcher.secrets.redact)

    async def _run_workload(self, warm_up: WarmUp) -> None:
        batch, *_ = await self._plan(self.order.requests)
        send_seconds = self.order.send_seconds
        warm_up_seconds = await self._warm_up(warm_up, batch, send_seconds)
        scraper = Scraper(self.server.client)
        load = self._load(*batch)
        load.send_seconds = None if send_seconds is None else send_seconds - warm_up_seconds
        load.observer = scraper.watching()
        await self._timed_run(load)
        self.draft.update(engine_metrics=await asyncio.to_thread(scraper.result, len(load.samples)))

    async def _run_points(self, warm_up: WarmUp) -> None:
        workload = self.workload
        streams = workload.concurrency or workload.requests
        shapes = list(islice(prompts.for_point(workload, self.order.seed, 0, self.dataset), streams))
        await self._warm_up(warm_up, prompts.Batch(shapes, workload.concurrency))
        points = curve.Curve(self.spec, self.order, self.dataset, warm_up, self._start_meter)
        try:
            await self.server.process.while_alive(points.measure())
        finally:
            self.draft.update(**points.result())
        await points.raise_if_failed()

    async def _warm_up(self, warm_up: WarmUp, batch: prompts.Batch, send_seconds: float | None = None) -> float:
        """If the trial ends here, the last wave is reported as a run: its samples help to tell why."""
        earlier_errors = len(warm_up.errors)
        try:
            seconds = await self.server.process.while_alive(warm_up.before(batch, not self.dataset, send_seconds))
            if errors := warm_up.errors[earlier_errors:]:
                note = f"arbor: {len(errors)} requests of the warm-up failed, the first with {errors[0]}\n"
                self.launcher.output.write(note.encode())
                await self.server.process.raise_if_exiting()
        except BaseException:
            if warm_up.waves:
                self._add_run(warm_up.waves[-1].result())
            raise
        return seconds

    async def _timed_run(self, load: Load) -> None:
        load.start_meter = self._start_meter
        try:
            await self.server.process.while_alive(load.run())
        finally:
            self._add_run(load.result())
        self.sent += load.prompts
        await load.raise_if_failed()

    def _add_run(self, run: Run) -> None:
        self.draft.update(runs=(*self.draft.result.runs, run))

    def _start_meter(self) -> UsageMeter:
        visible_processes = [] if self.spec.serve.stop else self.server.process.tree()  # a container's cannot be seen
        return UsageMeter(visible_processes, self.monitor.sample_under_load, workers.processes())

    async def _soak(self, min_seconds: float) -> None:
        self.draft.stage = "load"
        workload = self.workload
        measured = self.draft.result
        soaker = Soaker(
            load=self._load([], workload.concurrency),
            prompts=prompts.endless(workload, self.order.seed, self.dataset, self._prompts_used()),
            timed_run=measured.runs[0],
            min_seconds=min_seconds,
            max_seconds=max(min_seconds, self.order.max_soak_seconds or 0),
            cache_tokens=await cache_tokens(self.server.client, measured.engine_metrics),
        )
        try:
            await self.server.process.while_alive(soaker.run())
        finally:
            soak = soaker.result()
            self.draft.update(soak=soak)
        self.soak_rows = min(soaker.queued, len(self.dataset))
        if soak.failed:
            await self.server.process.raise_if_exiting()

    async def _check_accuracy(self) -> None:
        process = self.server.process
        try:
            if self.order.probe:
                with self.draft.timing("probe_seconds"):
                    await process.while_alive(self._run_probe())
            if self.order.thorough:
                with self.draft.timing("task_seconds"):
                    await process.while_alive(self._run_task())
        except RequestFailed as error:
            await process.raise_if_exiting()
            message = f"a request of the accuracy {self.draft.stage} failed with {error}"
            raise Fault("timeout" if isinstance(error, TimedOut) else "error", message) from error

    async def _run_probe(self) -> None:
        self.draft.stage = "probe"
        client = self.server.client
        shape = self._probe_shape()
        if self.reference:
            reference = await self.store.get(self.reference)
            self.draft.update(probe=await probe.compare_with_reference(client, shape, reference))
        elif self.order.purpose == "calibrate":
            reference = await probe.record_reference(client, shape)
            self.draft.update(reference=await self.store.put(reference))
            if not probe.has_logprobs(reference):  # it may answer at random, and may be calibrated only once
                self.draft.update(probe=await probe.compare_with_reference(client, shape, reference))

    def _probe_shape(self) -> probe.ProbeShape:
        workload = self.spec.workload
        traced = [row.lengths.tokens for row in self.dataset if row.lengths]
        return probe.ProbeShape(
            concurrency=_concurrency(self.draft.result.runs[0]),
            input_tokens=(min(traced), max(traced)) if traced else workload.input_tokens,
            output_tokens=output_range(self.dataset, workload.output_tokens),
            context=self.server.context,
            dataset=[row for row in self.dataset if row.text.strip()],
        )

    async def _run_task(self) -> None:
        self.draft.stage = "task"
        client = self.server.client
        command = self.spec.goal.accuracy.command
        if self.questions:
            questions = Questions.model_validate_json(await self.store.get(self.questions)).rows
            concurrency = _concurrency(self.draft.result.runs[0])
            self.draft.update(task=await task.score_questions(client, self.spec, questions, concurrency))
        elif command:
            self.draft.update(task=await task.score_by_command(command, client, self.server.api_key, self.launcher))


def _concurrency(run: Run) -> int:
    """At a fixed rate, the mean number of requests in flight, by Little's law."""
    if run.concurrency:
        return run.concurrency
    return max(1, math.ceil(metrics.request_seconds(run) / metrics.duration(run)))

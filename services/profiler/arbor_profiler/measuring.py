"""What a trial measures on its running server: the timed run, the sweep, the probe and the task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from arbor_eventstore.artifacts import Store
from arbor_profiler.accuracy import probe, task
from arbor_profiler.draft import DraftMeasurement
from arbor_profiler.errors import Fault
from arbor_profiler.host.telemetry import HostMonitor
from arbor_profiler.host.usage import UsageMeter
from arbor_profiler.load import prompts
from arbor_profiler.load.client import RequestFailed, TimedOut
from arbor_profiler.load.generator import LoadGenerator
from arbor_profiler.load.running_server import RunningServer
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.profiling.traffic import Traffic
from arbor_schemas.analysis import metrics
from arbor_schemas.datasets import Conversation, Questions
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Run
from arbor_schemas.spec import Spec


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
    sent: list[prompts.Prompt] = field(default_factory=list)

    async def run(self) -> None:
        """A clear loss in the timed run skips the rest."""
        self.draft.stage = "load"
        await self._timed_run(self._plan(self.order.requests)[0], self.order.send_seconds)
        if self.order.floor is not None and self.score < self.order.floor:
            return
        # Planned again, so that the sweep counts no prefix as shared with prompts that were never sent.
        for batch in self._plan(len(self.sent))[1:]:
            await self._timed_run(batch)
        await self._check_accuracy()

    @property
    def score(self) -> float:
        return metrics.score(self.draft.result, self.spec.goal)

    def profiling_traffic(self) -> Traffic:
        """Load for a profile that follows the measurement, with prompts that the server has not seen."""
        timed_run = self.draft.result.runs[0]
        sweep_requests = len(self.sent) - len(timed_run.samples)
        return Traffic(
            server=self.server,
            workload=self.spec.workload,
            seed=self.order.seed,
            dataset=self.dataset,
            redact=self.launcher.secrets.redact,
            requests=len(timed_run.samples),
            timed_run=timed_run,
            sent_texts={prompt.conversation.text for prompt in self.sent},
            prompts_used=self.spec.workload.requests + sweep_requests,  # the sweep's rows follow the full run's
        )

    def _plan(self, requests: int | None) -> list[prompts.Batch]:
        return prompts.plan(self.spec.workload, self.order.seed, self.order.sweep, self.dataset, requests)

    async def _timed_run(self, batch: prompts.Batch, send_seconds: float | None = None) -> None:
        process = self.server.process
        visible_processes = [] if self.spec.serve.stop else process.tree()  # a container's cannot be seen
        generator = LoadGenerator(
            client=self.server.client,
            api=self.spec.workload.api,
            prompts=batch.prompts,
            concurrency=batch.concurrency,
            redact=self.launcher.secrets.redact,
            template_tokens=self.server.template_tokens,
            meter=UsageMeter(visible_processes, self.monitor.sample_under_load),
            send_seconds=send_seconds,
            min_requests=self.spec.workload.min_requests,
        )
        try:
            await process.while_alive(generator.run())
        finally:
            self.draft.update(runs=(*self.draft.result.runs, generator.result()))
        self.sent += generator.prompts
        await generator.raise_if_failed(process)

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

    def _probe_shape(self) -> probe.ProbeShape:
        workload = self.spec.workload
        return probe.ProbeShape(
            concurrency=_concurrency(self.draft.result.runs[0]),
            input_tokens=workload.input_tokens,
            output_tokens=workload.output_tokens,
            context=self.server.context,
            dataset=self.dataset,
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
    request_seconds = sum(sample.done - sample.sent for sample in run.samples)
    return max(1, math.ceil(request_seconds / metrics.duration(run)))

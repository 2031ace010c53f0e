"""What a trial measures on its running server: the timed run, the sweep, the probe and the task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from arbor_eventstore.artifacts import Store
from arbor_profiler.accuracy import probe, task
from arbor_profiler.draft import Draft
from arbor_profiler.errors import Fault
from arbor_profiler.host.telemetry import Watch
from arbor_profiler.host.usage import Meter
from arbor_profiler.load import generator, prompts
from arbor_profiler.load.client import RequestFailed, TimedOut
from arbor_profiler.process.launcher import Launcher
from arbor_profiler.profiling.traffic import Traffic
from arbor_profiler.server import Server
from arbor_schemas.analysis import metrics
from arbor_schemas.datasets import Conversation, Questions
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import Run
from arbor_schemas.spec import Spec


@dataclass
class Measuring:
    server: Server
    spec: Spec
    order: TrialOrdered
    dataset: Sequence[Conversation]
    reference: str | None  # an artifact, as are the questions
    questions: str | None
    store: Store
    launcher: Launcher
    watch: Watch
    draft: Draft
    sent: list[prompts.Prompt] = field(default_factory=list)

    async def run(self) -> None:
        """A clear loss in the timed run skips the rest."""
        self.draft.stage, order = "load", self.order
        await self._time(self._plan(order.requests)[0], order.send_seconds)
        if order.floor is not None and self.score < order.floor:
            return
        for batch in self._plan(len(self.sent))[1:]:  # anew, since they share nothing with prompts that were not sent
            await self._time(batch)
        await self._check_accuracy()

    @property
    def score(self) -> float:
        return metrics.score(self.draft.result, self.spec.goal)

    def traffic(self) -> Traffic:
        """For a profile to follow, with prompts that the server has not had."""
        workload, timed, redact = self.spec.workload, self.draft.result.runs[0], self.launcher.secrets.redact
        seen = {prompt.conversation.text for prompt in self.sent}
        drawn = workload.requests + len(self.sent) - len(timed.samples)  # the sweep's rows follow the full run's
        return Traffic(
            self.server, workload, self.order.seed, self.dataset, redact, len(timed.samples), timed, seen, drawn
        )

    def _plan(self, requests: int | None) -> list[prompts.Batch]:
        return prompts.plan(self.spec.workload, self.order.seed, self.order.sweep, self.dataset, requests)

    async def _time(self, batch: prompts.Batch, send_seconds: float | None = None) -> None:
        server, workload = self.server, self.spec.workload
        timed = generator.Load(
            server.client,
            workload.api,
            *batch,
            redact=self.launcher.secrets.redact,
            template=server.template,
            meter=Meter([] if self.spec.serve.stop else server.process.family(), self.watch.under_load),
            send_seconds=send_seconds,
            least=workload.least_requests,
        )
        try:
            await server.process.outlives(timed.drive())
        finally:
            self.draft.note(runs=(*self.draft.result.runs, timed.run))
        self.sent += timed.prompts
        await timed.check(server.process)

    async def _check_accuracy(self) -> None:
        process = self.server.process
        try:
            if self.order.probe:
                with self.draft.timing("probe_seconds"):
                    await process.outlives(self._probe())
            if self.order.thorough:
                with self.draft.timing("task_seconds"):
                    await process.outlives(self._task())
        except RequestFailed as error:
            await process.check(generator.DYING)
            message = f"the {self.draft.stage} gave {error}"
            raise Fault("timeout" if isinstance(error, TimedOut) else "error", message) from error

    async def _probe(self) -> None:
        self.draft.stage = "probe"
        client, concurrency = self.server.client, _concurrency(self.draft.result.runs[0])
        if self.reference:
            self.draft.note(probe=await probe.compare(client, concurrency, await self.store.get(self.reference)))
        elif self.order.purpose == "calibrate":
            self.draft.note(reference=await self.store.put(await probe.record(client, concurrency)))

    async def _task(self) -> None:
        self.draft.stage = "task"
        client, command = self.server.client, self.spec.goal.accuracy.command
        if self.questions:
            questions = Questions.model_validate_json(await self.store.get(self.questions)).rows
            concurrency = _concurrency(self.draft.result.runs[0])
            self.draft.note(task=await task.answer(client, self.spec, questions, concurrency))
        elif command:
            self.draft.note(task=await task.run(command, client, self.server.key, self.launcher))


def _concurrency(run: Run) -> int:
    """At a fixed rate, the mean number of requests in flight."""
    return run.concurrency or math.ceil(sum(s.done - s.sent for s in run.samples) / metrics.duration(run)) or 1

"""The load points of one launch: those that were ordered, or those that the search for its capacity takes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from arbor_profiler.errors import Fault
from arbor_profiler.host.usage import UsageMeter
from arbor_profiler.load import capacity_search, point, prompts
from arbor_profiler.load.run import Load
from arbor_profiler.load.scraping import Scraper
from arbor_profiler.load.warm_up import WarmUp
from arbor_schemas.analysis import loads, metrics, reach
from arbor_schemas.datasets import Conversation
from arbor_schemas.events import TrialOrdered
from arbor_schemas.measurements import EngineMetrics, Run
from arbor_schemas.spec import Spec, Workload

_MAX_POINTS = 32  # a search takes far fewer


def first_load(workload: Workload, order: TrialOrdered) -> float:
    if order.loads:
        return min(order.loads)
    start = order.start_load or workload.rate or workload.concurrency or 1
    return loads.load_at(loads.rung(start), is_rate=workload.rate is not None)


@dataclass
class Curve:
    spec: Spec
    order: TrialOrdered
    dataset: Sequence[Conversation]
    warm_up: WarmUp  # already run
    start_meter: Callable[[], UsageMeter]
    points: list[Run] = field(default_factory=list)
    end: str = ""  # why the higher of the ordered loads were left out
    _scraped: dict[float, tuple[Scraper, int]] = field(default_factory=dict)  # by load, with the requests that ended

    async def measure(self) -> None:
        load: float | None = first_load(self.spec.workload, self.order)
        while load is not None and len(self.points) < _MAX_POINTS:
            await self._measure_point(load)
            if self.order.trim_loads:
                self.end = reach.reason_to_end(self.points, self.order.send_seconds, bool(self.spec.workload.sweep))
            if loads.server_error(self.points[-1]):
                return
            await self.warm_up.wait_until_free()  # of the requests that were cut short
            load = self._next_load()

    def result(self) -> dict[str, Any]:
        """The measurement's fields."""
        if not self.points:
            return {}
        points = reach.within_reach(self.points) if self.order.trim_loads else self.points
        main = loads.main_point(points, self.spec.goal)
        others = tuple(other for other in points if other is not main)
        end = self.end if len(points) < len(self.order.loads) else ""
        return {"runs": (main,), "other_points": others, "curve_end": end, "engine_metrics": self._engine_metrics()}

    async def raise_if_failed(self) -> None:
        """Raises `Fault` if the server crashed, or answered no request."""
        last = self.points[-1]
        if error := loads.server_error(last):
            await self.warm_up.server.process.raise_if_exiting()
            if not any(map(metrics.completed_count, self.points)):
                raise Fault("error", f"every request failed, the first with {error}")

    def _next_load(self) -> float | None:
        if not self.order.loads:
            return capacity_search.next_load(self.points, self.spec.goal.limits)
        if self.end:
            return None
        return min(set(self.order.loads) - {done.load for done in self.points}, default=None)

    async def _measure_point(self, load: float) -> None:
        order = self.order
        limits = self.spec.goal.limits
        workload = self.spec.workload.at_load(load)
        request_seconds = self._expected_request_seconds(load)
        server = self.warm_up.server
        scraper = Scraper(server.client)
        sender = Load(server, workload, [], workload.concurrency, self.warm_up.redact)
        sender.start_meter = self.start_meter
        sender.observer = scraper.watching()
        steady = point.Point(
            load=sender,
            source=prompts.for_point(workload, order.seed, order.pattern or order.seed, self.dataset),
            plan=point.plan(workload, limits, request_seconds, order.point_factor, order.point_seconds),
            limits=limits,
            may_end_early=not order.loads,
        )
        try:
            await steady.run()
        finally:
            self.points.append(steady.result())
        self._scraped[load] = scraper, len(sender.samples)

    def _expected_request_seconds(self, load: float) -> float:
        """From the nearest point. At a rate, one that failed took longer the longer it ran, so it tells little."""
        usable = self.points
        if self.spec.workload.rate:
            usable = [done for done in usable if metrics.limits_hold(done, self.spec.goal.limits)]
        if not usable:
            return self.warm_up.wave_seconds
        nearest = min(usable, key=lambda done: abs(math.log(loads.load_of(done) / load)))
        seconds = metrics.mean_request_seconds(nearest)
        return seconds * math.sqrt(load / loads.load_of(nearest))  # latency grows more slowly than the load

    def _engine_metrics(self) -> EngineMetrics | None:
        """At the highest load, which shows best what holds the server back."""
        if not self._scraped:
            return None
        scraper, requests = self._scraped[max(self._scraped)]
        return scraper.result(requests)

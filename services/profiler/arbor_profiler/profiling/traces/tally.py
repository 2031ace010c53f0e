"""The time and the number of calls of each kernel, which every reader adds up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from arbor_profiler.profiling.traces.categories import category
from arbor_schemas.profiles import Category, Kernel, Profile


class BadTrace(Exception):
    """The message says what is wrong with the file, without naming it."""


@dataclass
class Tally:
    source: str
    times: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # microseconds
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    @property
    def total_us(self) -> float:
        return sum(self.times.values())

    def add(self, name: str, microseconds: float, count: int = 1) -> None:
        if not 0 <= microseconds < 1e18:
            raise BadTrace(f"{name[:80]!r} is said to last {microseconds:g} us, which no kernel can")
        self.times[name] += microseconds
        self.counts[name] += count

    def merge(self, other: "Tally") -> None:
        for name, microseconds in other.times.items():
            self.add(name, microseconds, other.counts[name])
        self.notes += other.notes

    def check_coverage(self, percentages: list[float], rounding_error: float, last_line: str) -> None:
        """Checks by a report's own percentages that no rows are missing. Whole rows may be left out on purpose."""
        covered = sum(percentages)
        if percentages and covered + rounding_error * len(percentages) < 99.9:
            if not last_line.endswith("\n"):
                raise BadTrace(f"it is truncated: it ends within a line, at {covered:.1f}% of the time")
            self.notes.append(f"The file's rows cover only {covered:.1f}% of the time; the shares are of that part.")

    def profile(self) -> Profile:
        total = self.total_us
        kernels = [
            Kernel(name=name, total_us=round(us, 3), count=self.counts[name], share=us / total, category=category(name))
            for name, us in sorted(self.times.items(), key=lambda item: -item[1])
        ]
        shares = defaultdict[Category, float](float)
        for kernel in kernels:
            shares[kernel.category] += kernel.share
        return Profile(
            source=self.source,
            total_us=round(total, 3),
            kernels=tuple(kernels),
            categories=dict(sorted(shares.items(), key=lambda item: -item[1])),
            note=" ".join(dict.fromkeys(self.notes)),
        )

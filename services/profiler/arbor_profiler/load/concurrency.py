"""Runs requests side by side."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


async def run_in_pool(work: Callable[[T], Coroutine[Any, Any, None]], items: Iterable[T], concurrency: int) -> None:
    """Runs `work` on each item, at most `concurrency` at a time. An item is taken only when a worker is free."""
    pending = iter(items)

    async def worker() -> None:
        for item in pending:
            await work(item)

    await run_all(worker() for _ in range(concurrency))


async def run_all(jobs: Iterable[Coroutine[Any, Any, None]]) -> None:
    """The first failure cancels the other jobs, and is raised."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None

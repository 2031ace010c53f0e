import asyncio

import pytest

from arbor_profiler.host import locks
from tests.services.profiler.gpu_host import POOL


async def test_gpus_are_held_side_by_side_and_the_processor_alone(bench):
    async def takes(device):
        async with asyncio.timeout(0.2), locks.hold([device]):
            pass

    async with locks.hold(POOL[:1]):
        assert not locks.is_free(POOL[0]) and all(map(locks.is_free, POOL[1:]))
        await takes(POOL[1])
        for busy in POOL[0], "cpu@host":
            with pytest.raises(TimeoutError):
                await takes(busy)
    await takes("cpu@host")


async def test_whoever_needs_the_whole_processor_is_not_overtaken(bench):
    served = []

    async def takes(device):
        async with locks.hold([device]):
            served.append(device)

    async with locks.hold(POOL[:1]):
        waiting = [asyncio.create_task(takes(device)) for device in (locks.CPU, POOL[1])]
        await asyncio.wait(waiting, timeout=0.2)
    await asyncio.gather(*waiting)
    assert served == [locks.CPU, POOL[1]]

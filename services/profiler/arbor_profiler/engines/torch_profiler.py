"""PyTorch's profiler, as vLLM and SGLang offer it over HTTP."""

import asyncio
from pathlib import Path

import aiohttp

from arbor_profiler.load.client import Client, Json, Refused, RequestFailed

_WRITING = 600  # seconds; a server answers /stop_profile once it has written its traces
_POLL, _APPEARING = 0.5, 10


async def call(client: Client, path: str, body: Json | None = None) -> None:
    """Not `Client.post`: these calls take none of a completion's fields, and do not answer in JSON."""
    try:
        request = client.session.post(client.url + path, json=body, allow_redirects=False)
        async with asyncio.timeout(_WRITING), request as response:
            if response.status != 200:
                raise Refused(response.status, (await response.text(errors="replace"))[:200])
    except (aiohttp.ClientError, OSError) as error:
        raise RequestFailed(f"connection: {path}: {error!r}") from error


async def stop(client: Client, folder: Path) -> list[Path]:
    """One rank's answer does not mean that the others have finished, so this waits until no trace grows."""
    await call(client, "/stop_profile")
    before, waited = _sizes(folder), 0.0
    while waited < (_WRITING if before else _APPEARING):
        await asyncio.sleep(_POLL)
        if (now := _sizes(folder)) == before and before:
            break
        before, waited = now, waited + _POLL
    return sorted(before)


def _sizes(folder: Path) -> dict[Path, int]:
    traces = (*folder.rglob("*.trace.json"), *folder.rglob("*.trace.json.gz"))
    return {file: file.stat().st_size for file in traces if "async_llm" not in file.name}  # vLLM's front end

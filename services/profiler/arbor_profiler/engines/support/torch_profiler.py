"""PyTorch's profiler, as vLLM and SGLang offer it over HTTP."""

import asyncio
from pathlib import Path

import aiohttp

from arbor_profiler.load.client import Client, Json, Refused, RequestFailed

_WRITE_TIMEOUT = 600  # seconds; a server answers /stop_profile once it has written its traces
_FIRST_FILE_TIMEOUT = 10
_POLL_INTERVAL = 0.5


async def call(client: Client, path: str, body: Json | None = None) -> None:
    """Not `Client.post`: these calls take none of a completion's fields, and do not answer in JSON."""
    try:
        request = client.session.post(client.url + path, json=body, allow_redirects=False)
        async with asyncio.timeout(_WRITE_TIMEOUT), request as response:
            if response.status != 200:
                raise Refused(response.status, (await response.text(errors="replace"))[:200])
    except (aiohttp.ClientError, OSError) as error:
        raise RequestFailed(f"connection: {path}: {error!r}") from error


async def stop(client: Client, folder: Path) -> list[Path]:
    """One rank may answer while other ranks are still writing, so this waits until no trace grows."""
    await call(client, "/stop_profile")
    sizes = _trace_sizes(folder)
    waited = 0.0
    while waited < (_WRITE_TIMEOUT if sizes else _FIRST_FILE_TIMEOUT):
        await asyncio.sleep(_POLL_INTERVAL)
        waited += _POLL_INTERVAL
        previous_sizes = sizes
        sizes = _trace_sizes(folder)
        if sizes and sizes == previous_sizes:
            break
    return sorted(sizes)


def _trace_sizes(folder: Path) -> dict[Path, int]:
    traces = (*folder.rglob("*.trace.json"), *folder.rglob("*.trace.json.gz"))
    return {file: file.stat().st_size for file in traces if "async_llm" not in file.name}  # vLLM's front end

"""A launch's artifacts are fetched before it and stored after it, so that it never waits for the broker."""

from collections.abc import Iterable

from arbor_eventstore.artifacts import Held, Store
from arbor_schemas.measurements import Failure, Measurement


async def fetch_inputs(digests: Iterable[str], store: Store) -> Held:
    return Held({digest: await store.get(digest) for digest in digests})


async def store_outputs(measurement: Measurement, held: Held, store: Store) -> Measurement:
    try:
        for digest in filter(None, (measurement.reference, measurement.log)):
            await store.put(await held.get(digest))
    except Exception as error:
        message = f"the server's log or its answers could not be stored: {error!r}"
        failure = measurement.failure or Failure(stage="load", kind="host", message=message[:1000])
        return measurement.model_copy(update={"reference": None, "log": None, "failure": failure})
    return measurement

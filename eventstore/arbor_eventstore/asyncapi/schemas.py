"""JSON Schemas of events as they are stored: the envelope, with its body typed.

They are in draft 7, which is AsyncAPI's own dialect and the one that most validators know.
"""

import inspect
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import create_model
from pydantic.json_schema import models_json_schema

from arbor_schemas.errors import BadInput
from arbor_schemas.events import EVENTS
from arbor_schemas.protocol.signing import Envelope

COMPONENTS = "#/components/schemas/"
Json = dict[str, Any]


def of_event(name: str) -> Json:
    """One that stands alone."""
    if name not in EVENTS:
        likely = get_close_matches(name, EVENTS, n=1)
        remedy = f"did you mean {likely[0]}?" if likely else "arbor schema lists them all, as channels"
        raise BadInput(f"no event is called {name!r}; {remedy}")
    schema = _draft7(_stored(name).model_json_schema(ref_template="#/definitions/{model}"))
    return {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": schema.pop("$defs"), **schema}


def components() -> Json:
    """Those of all events, and of their parts, by name."""
    _, schema = models_json_schema(
        [(_stored(name), "validation") for name in EVENTS], ref_template=COMPONENTS + "{model}"
    )
    return dict(_draft7(schema["$defs"]))


def stored_name(event: str) -> str:
    return f"{event}Envelope"


def summary(event: str) -> str:
    return inspect.cleandoc(EVENTS[event].__doc__ or "")


def _stored(name: str) -> type[Envelope]:
    typed: Json = {"type": Literal[name], "body": EVENTS[name]}
    return create_model(stored_name(name), __base__=Envelope, **typed)


def _draft7(node: Any) -> Any:
    """Pydantic writes a later draft, which has another word for a tuple's items."""
    if isinstance(node, dict):
        return {"items" if key == "prefixItems" else key: _draft7(value) for key, value in node.items()}
    return list(map(_draft7, node)) if isinstance(node, list) else node

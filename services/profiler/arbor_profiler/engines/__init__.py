"""Adapters for serving engines.

To add an engine, add a module here that subclasses `base.Engine` and sets `ENGINE` to an instance; `sglang.py` is a
short example. The module is found without being registered. See docs/engines.md.
"""

import importlib
import pkgutil

from arbor_profiler.command import wrappers
from arbor_profiler.engines.base import Engine
from arbor_schemas.spec import Serve

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
_ADAPTERS: list[Engine] = [module.ENGINE for module in _MODULES if hasattr(module, "ENGINE")]
ENGINES = {engine.name: engine for engine in (*_ADAPTERS, Engine())}
NAMES = tuple(ENGINES)


def detect(serve: Serve) -> str:
    """The engine that the user named, else the one that the command starts, else the one in its image's name."""
    if serve.engine != "auto":
        return serve.engine
    start = wrappers.index_after_image(serve.command)
    for engine in _ADAPTERS:
        if engine.recognises(serve.command[start:]):
            return engine.name
    image = serve.command[start - 1] if start else ""
    for engine in _ADAPTERS:
        if engine.name in image:
            return engine.name
    return Engine.name

"""Adapters for serving engines. Any module here that defines `ENGINE` is one."""

import importlib
import pkgutil

from arbor_profiler.command import wrappers
from arbor_profiler.engines.custom import Engine
from arbor_schemas.spec import Serve

_MODULES = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
_KNOWN: list[Engine] = [module.ENGINE for module in _MODULES if hasattr(module, "ENGINE")]
ENGINES = {engine.name: engine for engine in (*_KNOWN, Engine())}
NAMES = tuple(ENGINES)


def detect(serve: Serve) -> str:
    """The engine that the user named, else the one that the command starts, or that its image is named after."""
    if serve.engine != "auto":
        return serve.engine
    inner = wrappers.inner_start(serve.command)
    started = [engine.name for engine in _KNOWN if engine.recognises(serve.command[inner:])]
    named = [engine.name for engine in _KNOWN if inner and engine.name in serve.command[inner - 1]]
    return [*started, *named, Engine.name][0]

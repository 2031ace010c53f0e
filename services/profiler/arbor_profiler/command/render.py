"""A name from `arbor_profiler.render`."""

from arbor_profiler.render import configure

__all__ = ["configure"]

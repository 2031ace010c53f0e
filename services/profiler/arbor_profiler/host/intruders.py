"""Other programs' processes that come onto a launch's GPUs."""

from collections.abc import Set
from dataclasses import dataclass, field


@dataclass
class Intruders:
    """The driver reports the host's process ids. In a container those are not ours, so they must prove comparable."""

    _ours: set[int] = field(default_factory=set)
    _comparable: bool = False
    _last_strangers: Set[int] = frozenset()
    _lasting_strangers: set[int] = field(default_factory=set)
    _last_under_load: Set[int] = frozenset()
    _one_left_under_load: bool = False

    def observe(self, on_gpus: Set[int], ours: Set[int]) -> None:
        """A stranger must be seen twice, since a process of ours may end between the two listings."""
        self._ours |= ours
        self._comparable |= not self._ours.isdisjoint(on_gpus)
        strangers = on_gpus - self._ours
        self._lasting_strangers |= strangers & self._last_strangers
        self._last_strangers = strangers

    def observe_under_load(self, on_gpus: Set[int]) -> None:
        self._one_left_under_load |= bool(self._last_under_load - on_gpus - self._ours)
        self._last_under_load = on_gpus

    def seen(self, server_failed: bool) -> bool:
        """A sound server loses no process under load, so one that left was a stranger's, whatever its id."""
        if self._comparable:
            return bool(self._lasting_strangers)
        return self._one_left_under_load and not server_failed

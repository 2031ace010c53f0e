"""What a profiler found on its host: the GPUs that it will use, and what is missing there."""

from collections.abc import Iterator

from arbor_schemas.events import DevicesOffered
from arbor_schemas.state import State


def gpu_changes(old: State, new: State) -> Iterator[str]:
    """A line for each profiler whose offer is new."""
    if new.profilers is old.profilers:
        return
    for process, profiler in new.profilers.items():
        earlier = old.profilers.get(process)
        if profiler.offer.gpus and (earlier is None or earlier.offer is not profiler.offer):
            line = gpu_line(profiler.offer)
            yield f"{profiler.name}: {line}" if new.started.fleet else line


def gpu_line(offer: DevicesOffered) -> str:
    if not offer.devices:
        return f"Waiting for GPUs: {offer.obstacle}"
    usable = [gpu.label for gpu in offer.gpus if gpu.device in offer.devices]
    occupied = [gpu.label for gpu in offer.gpus if gpu.occupied]
    line = f"Using GPU {', '.join(usable)}"
    if not occupied:
        return line
    if set(occupied) <= set(usable):
        return f"{line}; GPU {', '.join(occupied)} is shared with other programs"
    return f"{line}; other programs occupy GPU {', '.join(occupied)}"


def note_lines(state: State) -> list[str]:
    return [f"{note.problem} {note.remedy}" for note in state.survey.notes] if state.survey else []

"""What to do next, as lines for the terminal."""

from arbor_schemas.state import State
from arbor_schemas.views.next_steps import next_steps


def step_lines(state: State) -> list[str]:
    """Of a campaign that is not running. A command has a line to itself, to be pasted."""
    lines = ["Next:"]
    for step in next_steps(state):
        lines.append(f"  {step['text']}")
        if step["command"]:
            lines.append(f"    {step['command']}")
    return lines

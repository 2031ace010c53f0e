"""`arbor diff`."""

from arbor_cli.commands.history.snapshots import read_campaigns
from arbor_cli.view import differences, side_by_side, text
from arbor_schemas.errors import BadInput


def diff(first: str, second: str, json: bool) -> None:
    found = read_campaigns([first, second])
    states = [state for _, state in found]
    if states[0].id == states[1].id:
        raise BadInput(f"both mean campaign {states[0].id}, and a name means its latest; give two IDs from arbor list")
    a, b = (differences.side(state, state.id in snapshot.running) for snapshot, state in found)
    if json:
        warnings = [caveat._asdict() for caveat in differences.caveats(a, b)]
        fields = differences.differing_fields(a, b)
        text.print_json({"a": a, "b": b, "differences": fields, "comparable": not warnings, "warnings": warnings})
    else:
        text.print_lines(side_by_side.lines(states, [a, b]))

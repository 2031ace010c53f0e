"""How each outcome is drawn, in the tree and in the charts. Shape or colour alone is enough to tell them apart."""

from typing import NamedTuple

from arbor_schemas.state import Outcome


class Marker(NamedTuple):
    symbol: str  # as plotly names it; page.css draws the same shapes
    colour: str
    meaning: str


MARKERS: dict[Outcome, Marker] = {
    "baseline": Marker("square", "#475467", "the command as it was given"),
    "kept": Marker("circle", "#087a55", "confirmed on fresh launches and approved, or on the path to a node that was"),
    "open": Marker("diamond-open", "#1b64c8", "tried or being tried, but not confirmed"),
    "reverted": Marker("circle-open", "#7a8494", "not the best, or did harm"),
    "crashed": Marker("x", "#c4320a", "the server failed"),
    "rolled_back": Marker("triangle-down", "#a15c07", "kept, then withdrawn"),
}

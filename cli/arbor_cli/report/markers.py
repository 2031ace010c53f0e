"""How each standing is drawn, in the tree and in the charts. Its shape alone is enough to tell it from the others."""

from typing import NamedTuple

from arbor_cli.report.standings import Standing


class Marker(NamedTuple):
    symbol: str  # as plotly names it; page.css draws the same shapes
    colour: str  # page.css defines it, for a light page and a dark one
    meaning: str


MARKERS: dict[Standing, Marker] = {
    "original": Marker("square", "var(--slate)", "the command as it was given"),
    "kept": Marker("circle", "var(--good)", "confirmed on fresh launches and approved, or on the path to such a node"),
    "open": Marker("diamond-open", "var(--blue)", "tried or being tried, but not confirmed"),
    "left_out": Marker("circle-open", "var(--grey)", "no gain, a smaller one than another, or not proved"),
    "refused": Marker("triangle-up", "var(--purple)", "it did harm or is ruled out, so its speed does not count"),
    "crashed": Marker("x", "var(--bad)", "the server failed"),
    "rolled_back": Marker("triangle-down", "var(--amber)", "kept, then withdrawn"),
}

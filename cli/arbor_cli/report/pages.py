"""Renders the templates. Text from the log is always escaped, and the page may load nothing from the network."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from arbor_cli.printable import escape_unprintable
from arbor_cli.report import charts, curves, facts, markers, recipe, steerings, tree_layout, verdicts
from arbor_cli.report.accuracy_notices import accuracy_notices
from arbor_cli.report.conditions import condition_sentences
from arbor_cli.report.sources import Source
from arbor_cli.view import (
    accuracy,
    effects,
    explanation,
    frontier,
    headline,
    measuring,
    notices,
    points,
    progress,
    result,
    wording,
)
from arbor_schemas import settings
from arbor_schemas.analysis import metrics
from arbor_schemas.members import fingerprint
from arbor_schemas.state import State
from arbor_schemas.views import summary
from arbor_schemas.views.accuracy import accuracy_summary


def campaign_sections(source: Source) -> str:
    template = _environment().get_template("campaign.html")
    return template.render(source=source, state=source.state, spec=source.state.spec, facts=facts.Facts(source.state))


def index_section(states_and_statuses: Sequence[tuple[State, str]]) -> str:
    return _environment().get_template("index.html").render(campaigns=states_and_statuses)


def full_page(sections: str, title: str, version: str | None = None, with_charts: bool = True) -> str:
    """A page with a `version` is live: it keeps asking its server for the next version."""
    scripts = [_asset("plotly", "package_data/plotly.min.js")] if with_charts else []
    scripts.append(_asset(__package__, "static/page.js"))
    if version:
        scripts += [_asset(__package__, "static/morph.js"), _asset(__package__, "static/live.js")]
    template = _environment().get_template("page.html")
    return template.render(
        sections=Markup(sections),
        title=title,
        version=version,
        scripts=scripts,
        style=_asset(__package__, "static/page.css"),
        policy=_content_security_policy(scripts, live=bool(version)),
    )


def _content_security_policy(scripts: Sequence[str], live: bool) -> str:
    digests = [_base64(hashlib.sha256(script.encode()).digest()) for script in scripts]
    directives = [
        "default-src 'none'",
        "script-src " + " ".join(f"'sha256-{digest}'" for digest in digests),
        "style-src 'unsafe-inline'",  # plotly writes inline styles, which leak nothing when nothing may be loaded
        "img-src data:",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if live:
        directives.append("connect-src 'self'")
    return "; ".join(directives)


@cache
def _asset(package: str, name: str) -> Markup:
    return Markup(files(package).joinpath(name).read_text(encoding="utf-8"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "charts": charts,
        "condition_sentences": condition_sentences,
        "curves": curves,
        "effects": effects,
        "frontier_text": frontier,
        "headline": headline,
        "measuring_text": measuring,
        "notices": notices,
        "point_text": points,
        "markers": markers.MARKERS,
        "metrics": metrics,
        "node_positions": tree_layout.node_positions,
        "progress": progress,
        "recipe": recipe,
        "result_text": result,
        "score_terms": explanation.score_terms,
        "settings": settings,
        "steerings": steerings,
        "summary": summary,
        "verdicts": verdicts,
        "wording": wording,
        "workload_speed": facts.workload_speed,
        "accuracy_notices": accuracy_notices,
        "accuracy_summary": accuracy_summary,
        "accuracy_text": accuracy,
    }
    environment.filters |= {
        "base64": _base64,
        "date": _date,
        "duration": wording.duration,
        "fingerprint": fingerprint,
        "ms": wording.milliseconds,
        "number": wording.number,
        "printable": _printable,
        "ratio": wording.ratio,
        "words": wording.words,
    }
    return environment


def _printable(value: object) -> object:
    """Escapes the characters that would hide or reorder text, or that UTF-8 cannot store."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(char if char in "\n\t" else escape_unprintable(char) for char in value)


def _date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()

"""Fills in the templates. Whatever comes from the log stays text, and the page may load nothing."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from arbor_cli.campaign_file import required_secrets
from arbor_cli.report import answer, charts, facts, outline
from arbor_cli.report.sources import Source
from arbor_cli.view import effects, progress, result, text
from arbor_schemas import settings
from arbor_schemas.analysis import evidence, metrics
from arbor_schemas.fingerprints import fingerprint
from arbor_schemas.state import State
from arbor_schemas.views import summary


def campaign(source: Source) -> str:
    """Its sections."""
    state = source.state
    values = {"source": source, "state": state, "spec": state.spec, "facts": facts.Facts(state)}
    return _templates().get_template("campaign.html").render(values)


def index(campaigns: Sequence[tuple[State, str]]) -> str:
    """Each with its status."""
    return _templates().get_template("index.html").render(campaigns=campaigns)


def whole(sections: str, title: str, version: str | None = None, charted: bool = True) -> str:
    """A page that has a `version` keeps asking its server for the next."""
    scripts = [_asset("plotly", "package_data/plotly.min.js")] if charted else []
    scripts += [_asset(__package__, f"static/{name}.js") for name in (["page", "live"] if version else ["page"])]
    values = {"sections": Markup(sections), "title": title, "version": version, "scripts": scripts}
    style, policy = _asset(__package__, "static/page.css"), _policy(scripts, live=bool(version))
    return _templates().get_template("page.html").render(values, style=style, policy=policy)


def _policy(scripts: Sequence[str], live: bool) -> str:
    """Plotly writes styles inline. With nothing to load, they can send nothing anywhere."""
    hashes = " ".join(f"'sha256-{_base64(hashlib.sha256(script.encode()).digest())}'" for script in scripts)
    rules = f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data:"
    return f"{rules}; base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * live


@cache
def _asset(package: str, name: str) -> Markup:
    return Markup(files(package).joinpath(name).read_text(encoding="utf-8"))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"answer": answer, "charts": charts, "outline": outline, "progress": progress}
    templates.globals |= {"evidence": evidence, "metrics": metrics, "summary": summary, "settings": settings}
    templates.globals |= {"ending": result, "speed": facts.speed, "required_secrets": required_secrets}
    templates.globals |= {"effects": effects}
    templates.filters |= {"duration": text.duration, "fingerprint": fingerprint}
    templates.filters |= {"figure": _figure, "ms": _ms, "times": _times, "date": _date, "base64": _base64}
    templates.filters |= {"words": lambda name: name.replace("_", " "), "visible": _visible}
    return templates


def _visible(value: object) -> object:
    """Spells out what would hide or reorder text, or could not be saved."""
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return "".join(char if char in "\n\t" else text.plain(char) for char in value)


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def _ms(seconds: float | None) -> str:
    return "-" if seconds is None else f"{_figure(1000 * seconds)} ms"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()

"""Fills the templates. Whatever is not a template's own markup is escaped."""

import re
import time
from pathlib import Path

from aiohttp import web
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from toolbridge.dashboard import figures
from toolbridge.dashboard.visit import Refusal, Visit, link
from toolbridge.diagnosis.finding import excerpt
from toolbridge.diagnosis.metadata import quick_findings

# Control characters, and those that reorder a line so that a command reads as another.
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= figures.FILTERS | {"excerpt": excerpt, "quick_findings": quick_findings}
_templates.globals |= {"link": link, "now": time.time, "zone": lambda: time.strftime("%Z")}


def page(template: str, visit: Visit, **values: object) -> web.Response:
    return _html(200, template, visit=visit, **values)


def notice(refusal: Refusal) -> web.Response:
    return _html(refusal.status, "notice", visit=None, refusal=refusal)


def _html(status: int, template: str, /, **values: object) -> web.Response:
    text = _templates.get_template(f"{template}.html").render(values)
    return web.Response(status=status, text=text, content_type="text/html")

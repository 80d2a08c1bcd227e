"""Records as HTML, for their `_repr_html_` and for reports.

A notebook is saved and passed on, so the HTML is bounded, says what it leaves out, runs no script and loads nothing.
Its colours are mixed from the page's own text colour, which suits any theme.
"""

import base64
import operator
from decimal import Decimal
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from planloom.display import highlight, markdown
from planloom.display.text import cell_text, visible, with_artifacts
from planloom.errors import PlanloomError
from planloom.text import shorten

_STYLE = f"<style>{(files(__package__) / 'templates' / 'notebook.css').read_text(encoding='utf-8')}</style>"
# The last two classes keep MathJax from taking a pair of dollar amounts for a formula.
_OPENING = f'{_STYLE}<div class="planloom tex2jax_ignore mathjax_ignore">'
_CLOSING = "</div>"
_MEDIA_TYPES = {".svg": "image/svg+xml", ".png": "image/png"}


def html(template: str, **values: Any) -> str:
    return _OPENING + visible(_TEMPLATES.get_template(f"{template}.jinja").render(values)) + _CLOSING


def page(template: str, **values: Any) -> str:
    """For a template that is a whole document."""
    return visible(_TEMPLATES.get_template(f"{template}.jinja").render(values, style=Markup(_STYLE)))


def image_address(picture: bytes, suffix: str) -> str:
    """As an image, unlike in the page itself, an SVG can run and load nothing."""
    return f"data:{_MEDIA_TYPES[suffix]};base64,{base64.b64encode(picture).decode()}"


def _nested(record: Any) -> Markup:
    try:
        return Markup(record._repr_html_().removeprefix(_OPENING).removesuffix(_CLOSING))
    except PlanloomError as error:  # One deleted artifact must not hide the rest of an answer.
        return Markup('<p class="pl-warning">{}</p>').format(error)


def _clipped(text: object, length: int = 500) -> str:
    """Shortened, with a count of what is left out. The ellipsis is not part of `length`."""
    whole, limit = str(text), length + 1
    return whole if len(whole) <= limit else f"{shorten(whole, limit)} ({len(whole) - length:,} more characters)"


def _cell(value: Any, length: int = 200) -> str:
    if isinstance(value, int) and value.bit_length() > 10_000:  # `str` refuses so many digits.
        value = Decimal(value)
    return shorten(cell_text(value), length)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float, Decimal)


def _python(source: str) -> Markup:
    span = Markup('<span class="pl-{}">{}</span>')
    return Markup().join(span.format(kind, text) if kind else text for text, kind in highlight.spans(visible(source)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.tests["numeric"] = _is_number
_TEMPLATES.filters |= {
    "cell": _cell,
    "clipped": _clipped,
    "grouped": "{:,}".format,
    "item": operator.getitem,
    "markdown": lambda text: Markup(markdown.to_html(text)),
    "nested": _nested,
    "python": _python,
    "with_artifacts": with_artifacts,
}

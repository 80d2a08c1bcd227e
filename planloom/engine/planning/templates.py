"""Renders the prompts. A missing variable is an error, and text from data is marked as data."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from planloom.primitives import planner_guide

if TYPE_CHECKING:
    import jinja2

_MARKER = re.compile(r"(?i)<(?=\s*/?\s*untrusted_data)")


def as_data(text: str) -> str:
    """Text from data can't close its own marker. The replacement is as long, so budgets still hold."""
    return f"<untrusted_data>\n{_MARKER.sub('‹', text)}\n</untrusted_data>"


def render(template: str, **values: Any) -> str:
    # A lone surrogate can't be sent.
    return _templates().get_template(template).render(values).strip().encode(errors="replace").decode()


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "prompts"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["data"] = as_data
    environment.globals["primitives"] = planner_guide()
    environment.globals["lacks"] = ()
    return environment

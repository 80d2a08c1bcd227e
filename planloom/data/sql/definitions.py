"""Views as the user declares them. Only their form is checked here: a faulty query stops just what reads it."""

import hashlib
from collections.abc import Iterable, Mapping

from planloom.data.names import find
from planloom.data.records import VIEWS, View
from planloom.data.sql.statement import tokens
from planloom.errors import UsageError, suggest

_OPTIONS = ("sql", "description")


def declared_views(declared: Mapping[str, object], sources: Iterable[str]) -> dict[str, View]:
    if declared and (source := find(VIEWS, sources)):
        raise UsageError(
            f'A source is named "{source}", so {VIEWS}.NAME would have two meanings. '
            f'To declare views, give that source another name, such as "{source}_data".'
        )
    views: dict[str, View] = {}
    for name, value in declared.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise UsageError(f"{name!r} can't name a view: use letters, digits and underscores, and no digit first.")
        if other := find(name, views):
            raise UsageError(f'The views "{other}" and "{name}" differ only in case, which SQL ignores. Rename one.')
        views[name] = _view(name, value if isinstance(value, Mapping) else {"sql": value})
    return views


def _view(name: str, fields: Mapping[str, object]) -> View:
    for key in fields.keys() - _OPTIONS:
        hint = suggest(str(key), _OPTIONS) or ' It takes "sql" and "description".'
        raise UsageError(f'The view "{name}" has no option "{key}".{hint}')
    sql, description = fields.get("sql"), fields.get("description")
    if not isinstance(sql, str):
        raise UsageError(f'The view "{name}" needs a query as text, alone or as its "sql".')
    if not isinstance(description, str | None):
        raise UsageError(f'The description of the view "{name}" is text, not {description!r}.')
    words = [token.text for token in tokens(sql, "duckdb") if token.text != ";"]
    return View(name, sql.strip(), description, hashlib.sha256(ascii(words).encode()).hexdigest()[:16])

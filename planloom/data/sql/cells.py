"""Which file or sheet the name that a plan gives to `read_cells` means. Quotes are optional, since it is not SQL."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from planloom.data.backend import Backend
from planloom.data.names import UnknownName


def locate_cells(table: str, backends: Sequence[Backend]) -> tuple[str, Callable[[], list[list[Any]]]]:
    """Its label, and the function that reads it."""
    from planloom.data.sql.analysis import Reference
    from planloom.data.sql.namespace import ARTIFACTS, resolve

    source, dot, name = map(_unquoted, table.partition("."))
    named = next((backend for backend in backends if backend.name.lower() == source.lower()), None)
    is_qualified = dot and (named or source.lower() == ARTIFACTS)
    # A table's name wins over a file's path.
    if dot and named and named.has_cells and not named.find_table(name) and (read := named.cells_at(name)):
        return f"{named.name}.{name}", read
    target = resolve(Reference(source, name) if is_qualified else Reference("", _unquoted(table)), backends)
    if not (target.backend and target.backend.has_cells):
        raise UnknownName(f"{target.label} is not in a file, so it has no cells. Read it with run_sql.")
    return target.label, partial(target.backend.cells, target.table)


def _unquoted(name: str) -> str:
    quoted = re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*', name)
    return quoted[1].replace('""', '"') if quoted else name

"""Artifacts and saved plans, a page at a time. Each page says what it left out, and how to get that."""

from collections.abc import Sequence

from planloom import Artifact, Plan
from planloom.artifacts.preview import heading
from planloom.engine.internal import descriptions
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.interfaces.mcp.connection import Connection
from planloom.interfaces.mcp.text import data, extent, joined, listing, text_page
from planloom.text import shorten
from planloom.text_budget import excerpt, leading
from planloom.values import Table, shown_json, to_json

_ROWS = 16_000
_COLUMNS = 40
_LEAST_CELL = 160


def plans(connection: Connection, query: str, offset: int) -> str:
    return listing([descriptions.offer(plan) for plan in connection.engine.plans.list()], "saved plans", query, offset)


def plan(saved: Plan, offset: int) -> str:
    return joined(f"{saved.name}, version {saved.version}:", text_page(saved.source, offset))


def artifacts(connection: Connection, query: str, offset: int) -> str:
    library, thread = connection.engine.artifacts, connection.thread
    own = library.list(thread=thread) if thread else []
    hidden = {artifact.identifier for artifact in own}
    shared = [artifact for artifact in library.list() if artifact.identifier not in hidden]
    return listing([f"{heading(each)}, {_origin(each)}" for each in [*own, *shared]], "artifacts", query, offset)


def find_artifact(connection: Connection, identifier: str, version: int | None, run_id: str | None) -> Artifact:
    if run_id is None:
        return connection.engine.artifacts.get(identifier, version=version, thread=connection.thread)
    if version is not None:
        raise UsageError("`version` and `run_id` each pick a version. Give only one.")
    made = connection.engine.runs.get(run_id).artifacts
    if identifier not in made:
        raise NotFoundError(f'{run_id} stored no artifact "{identifier}".{suggest(identifier, made)}')
    return made[identifier]


def artifact(found: Artifact, offset: int, limit: int, columns: Sequence[str]) -> str:
    spec = "" if found.spec is None else data(f"Vega-Lite spec: {to_json(found.spec)}", 2_000)
    page = text_page(found.text, offset) if found.text is not None else _rows(found, offset, limit, columns)
    return joined(data(f"{heading(found)}, {_origin(found)}", 1_000), spec, page)


def _origin(found: Artifact) -> str:
    if found.version is None:
        return "unpublished, as its run has not succeeded"
    return (
        f"version {found.version} in the {'thread' if found.thread else 'workspace'}, {found.created:%Y-%m-%d %H:%M %Z}"
    )


def _rows(table: Artifact, offset: int, limit: int, columns: Sequence[str]) -> str:
    kinds, total = table.columns, table.row_count or 0
    for name in columns:
        if name not in kinds:
            raise NotFoundError(f'"{table.identifier}" has no column "{name}".{suggest(name, kinds)}')
    if offset >= total:
        return f"It has {total:,} rows, so none is at offset {offset:,}." if total else "It has no rows."
    wanted = list(dict.fromkeys(columns or kinds))
    names, hidden = wanted[:_COLUMNS], wanted[_COLUMNS:]
    # Only the page becomes Python objects, however far into the table it is.
    page = table._table(min(offset + limit, total)).arrow.slice(offset, limit).select(names)
    cells = [[shown_json(row[name]) for name in names] for row in Table(page, "rows").open()]
    width = _widest([len(cell) for row in cells for cell in row])
    lines: list[str] = []
    room = _ROWS
    for row in cells:
        line = f"[{', '.join(excerpt(cell, width) for cell in row)}]"
        if (room := room - len(line) - 1) < 0 and lines:
            break
        lines.append(line)
    header = "columns: " + ", ".join(f"{excerpt(to_json(name), 40)} {shorten(kinds[name], 20)}" for name in names)
    others = f"\nother columns: {leading([to_json(name) for name in hidden], 1_000, 'columns')}".replace('"\n"', '", "')
    remarks = [extent("rows", offset, len(lines), total)]
    if hidden:
        remarks.append(f"{len(hidden):,} more columns not shown: name those that you want in `columns`.")
    if any(len(cell) > width for row in cells[: len(lines)] for cell in row):
        remarks.append("Long cells are cut: ask for fewer rows or `columns` to see more of each.")
    return joined(data("\n".join([header, *lines]) + others * bool(hidden), 20_400), " ".join(remarks))


def _widest(lengths: list[int]) -> int:
    """The greatest length to which cells can be cut so that all fit: what short ones leave goes to the long."""
    room = _ROWS - 40 * len(lengths)  # Each has a separator, and perhaps a remark.
    for position, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - position)):
            return max(share, _LEAST_CELL)
        room -= length
    return _ROWS

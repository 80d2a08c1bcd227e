"""The unit of each of an artifact's columns, where that is certain. A wrong unit would be worse than none.

An uploaded table keeps the units that its file marked. A column that a plan stored has one if a query of that run gave
those very values under that name, by an expression that keeps the unit of a file's column, such as a sum.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from planloom.artifacts import Artifact
from planloom.artifacts.artifact import stored
from planloom.data.sql.units import result_units
from planloom.engine.session import Session
from planloom.errors import NotFoundError, PlanloomError
from planloom.storage.packing import unpack
from planloom.storage.runs import Entry
from planloom.values import Table

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_QUERIES, _DEEPEST = 20, 4
_NUMBERS = ("int", "float", "Decimal")


def units_of(session: Session, artifact: Artifact, depth: int = 0) -> dict[str, str]:
    units: dict[str, str] = dict(artifact._details.get("units", {}))
    numeric = {name for name, kind in artifact.columns.items() if kind.startswith(_NUMBERS)}
    if units or not numeric or artifact.run_id is None or depth > _DEEPEST:
        return units
    found: dict[str, set[str]] = defaultdict(set)
    for entry in session.repos.runs.entries(artifact.run_id, kind="sql", status="succeeded")[-_MOST_QUERIES:]:
        # A source, an artifact or a journal may have gone since the run.
        with suppress(PlanloomError):
            for name, unit in _given_by(session, entry, artifact, numeric, depth).items():
                found[name].add(unit)
    return {name: min(candidates) for name, candidates in found.items() if len(candidates) == 1}


def _given_by(session: Session, query: Entry, artifact: Artifact, names: set[str], depth: int) -> dict[str, str]:
    reads, blobs = query.note("reads", ()), session.repos.blobs
    labels = [read["table"] for read in reads if "table" in read and "view" not in read]
    tables = [_columns_of(session, read, depth) for read in reads if "artifact" in read]
    marked = {label: session.sources.units(label) for label in labels}
    if query.result is None or not any(unit for table in (*tables, *marked.values()) for unit in table.values()):
        return {}
    tables += [{name: units.get(name) for name in session.sources.columns(label)} for label, units in marked.items()]
    views = session.sources.views_in(sql := unpack(query.arguments, blobs)["sql"])
    if {view.digest for view in views} != {read["definition"] for read in reads if "view" in read}:
        return {}  # A view has been defined anew since.
    units = result_units(sql, tables, [view.sql for view in views])
    result = unpack(query.result, blobs) if names & units.keys() else None
    if not isinstance(result, Table):
        return {}
    kept, shared = artifact._table().arrow, names & units.keys() & {*result.arrow.column_names}
    return {name: units[name] for name in shared if _is_among(kept[name], result.arrow[name])}


def _columns_of(session: Session, read: Mapping[str, str], depth: int) -> dict[str, str | None]:
    """Each column of an artifact that a query read, with its unit."""
    for row in session.repos.artifacts.find(identifier=read["artifact"], digest=read["digest"], limit=1):
        units = units_of(session, earlier := stored(row, session.repos.blobs), depth + 1)
        return {name: units.get(name) for name in earlier.columns}
    raise NotFoundError(f'The version of "{read["artifact"]}" that was read is gone.')


def _is_among(part: "pa.ChunkedArray", whole: "pa.ChunkedArray") -> bool:
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        part, whole = (column.cast(pa.float64(), safe=False).drop_null() for column in (part, whole))
    except pa.ArrowException:
        return False
    # A plan may round money to cents, which leaves its unit as it was.
    known = pa.chunked_array([*whole.chunks, *pc.round(whole, 2).chunks, *pc.round(whole, 4).chunks], pa.float64())
    return bool(pc.all(pc.is_in(part, value_set=known.combine_chunks())).as_py())

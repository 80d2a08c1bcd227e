"""The columns that a server compares by rules of its own, which a copy in DuckDB doesn't have."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from planloom.data.backend import Condition, Scan
from planloom.data.databases.server.driver import Relation
from planloom.data.records import Doubt

_KIND = "Columns were compared as plain text, unlike in their database"
# A domain or an array has the rules of the type beneath it.
_POSTGRESQL = """WITH RECURSIVE typed AS (
        SELECT attname, atttypid AS type, attcollation FROM pg_attribute
        JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = :schema AND relname = :name AND attnum > 0
        UNION SELECT attname, coalesce(nullif(typbasetype, 0), typelem), attcollation
        FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A')
    SELECT attname, CASE WHEN typtype = 'e' THEN 'enum' ELSE 'caseless' END
    FROM typed JOIN pg_type t ON t.oid = type LEFT JOIN pg_collation c ON c.oid = attcollation
    WHERE typtype = 'e' OR typname = 'citext' OR to_jsonb(c) ->> 'collisdeterministic' = 'false'"""
_MYSQL = """SELECT column_name, IF(data_type IN ('enum', 'set'), 'enum', 'collated') FROM information_schema.columns
    WHERE table_schema = :schema AND table_name = :name
    AND (data_type IN ('enum', 'set') OR RIGHT(collation_name, 3) = '_ci')"""
_QUERIES = {"postgresql": _POSTGRESQL, "mysql": _MYSQL, "mariadb": _MYSQL}


def special_columns(connection: sa.Connection, dialect: str, relation: Relation) -> dict[str, str]:
    """Each is an `enum`, `caseless` by its own type, or `collated` to ignore case as most of MySQL's text is."""
    if dialect not in _QUERIES:
        return {}
    found = connection.execute(sa.text(_QUERIES[dialect]), {"schema": relation.schema, "name": relation.name})
    return {row[0]: row[1] for row in found}


def with_doubts(
    scan: Scan, table: pa.Table, label: str, special: Mapping[str, str], conditions: Iterable[Condition]
) -> Scan:
    def doubt(column: str, difference: str) -> Doubt:
        fix = f'With source="{label.partition(".")[0]}", the database answers by its own rules.'
        return Doubt(_KIND, f'Column "{column}" {difference}. {fix}', column, table=label)

    if_ordered, if_compared = [], []
    for name in table.column_names:
        kind = special.get(name)
        if kind == "enum":
            if_ordered.append(doubt(name, "is an enum, but this query orders it alphabetically"))
        sought = [value for each in conditions if each.column == name for value in each.values]
        if kind == "caseless" or (kind == "collated" and _differ_in_case(table[name], sought)):
            if_compared.append(doubt(name, "ignores case in its database, but not in this query"))
    return replace(scan, if_ordered=tuple(if_ordered), if_compared=tuple(if_compared))


def _differ_in_case(cells: pa.ChunkedArray, sought: Iterable[object]) -> bool:
    if cells.type != pa.string():
        return False
    texts = pa.array([value for value in sought if isinstance(value, str)], pa.string())
    distinct = pc.unique(pa.chunked_array([*cells.chunks, texts]))
    return len(pc.unique(pc.utf8_lower(distinct))) < len(distinct)

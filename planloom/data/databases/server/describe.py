"""A server's tables and foreign keys, for the catalog. No table is counted, or read beyond its first rows."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import sqlalchemy as sa

from planloom.data.catalog.profile import MAX_TEXT, SAMPLED_ROWS
from planloom.data.databases.server.driver import Driver, Relation
from planloom.data.records import ColumnInfo, Relationship, TableInfo
from planloom.data.sql.statement import Statement

_SHORT = re.compile(r"(smallint|integer|bigint|real|double precision|boolean|numeric|money|date|timestamp)\b[^\[]*")


def outline(driver: Driver, connection: sa.Connection, relation: Relation, sql_name: str) -> TableInfo:
    """What is known without reading a value."""
    inspector, comment = sa.inspect(connection), None
    with suppress(NotImplementedError):
        comment = inspector.get_table_comment(relation.name, relation.schema)["text"]
    key = [] if relation.is_view else inspector.get_pk_constraint(relation.name, relation.schema)["constrained_columns"]
    columns = driver.columns(connection, relation)
    rows = driver.estimate(connection, relation)
    return TableInfo(relation.title, sql_name, tuple(columns), tuple(key), rows, 0, relation.is_view, comment=comment)


def first_rows(driver: Driver, connection: sa.Connection, origin: Statement, info: TableInfo) -> list[Sequence[Any]]:
    selected = [_shortened(driver, connection, c) for c in info.columns]
    sql = driver.select(selected, origin.sql, SAMPLED_ROWS)
    with closing(driver.read(connection, Statement(sql, origin.params)).rows) as rows:
        return [[c[: MAX_TEXT + 1] if isinstance(c, str | bytes) else c for c in r] for r in rows]


def definition(connection: sa.Connection, view: Relation) -> str:
    try:
        return str(sa.inspect(connection).get_view_definition(view.name, view.schema) or "")
    except (NotImplementedError, sa.exc.SQLAlchemyError):
        return ""


def generated(connection: sa.Connection, relation: Relation) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # About types that it doesn't know.
        columns = sa.inspect(connection).get_columns(relation.name, relation.schema)
    return {column["name"]: str(column["computed"]["sqltext"]) for column in columns if column.get("computed")}


def foreign_keys(
    connection: sa.Connection, relations: Mapping[str, Relation], sql_name: Callable[[str], str]
) -> Iterator[Relationship]:
    """Those whose two ends are permitted."""
    inspector = sa.inspect(connection)
    titles = {(relation.schema, relation.name): title for title, relation in relations.items()}
    for schema in dict.fromkeys(relation.schema for relation in relations.values()):
        found = inspector.get_multi_foreign_keys(schema, postgresql_ignore_search_path=True)
        for (_, name), keys in sorted(found.items(), key=lambda item: item[0][1]):
            for key in keys:
                table = titles.get((schema, name))
                target = titles.get((key["referred_schema"] or schema, key["referred_table"]))
                if table and target:
                    ours, theirs = tuple(key["constrained_columns"]), tuple(key["referred_columns"])
                    yield Relationship(sql_name(table), ours, sql_name(target), theirs, "declared")


def _shortened(driver: Driver, connection: sa.Connection, column: ColumnInfo) -> str:
    name = driver.quoted(connection, column.name)
    if driver.dialect != "postgresql" or _SHORT.fullmatch(column.type):
        return name
    if column.type == "bytea":
        return f"substr({name}, 1, 1)"
    return f"left({name}::text, {MAX_TEXT + 1})"

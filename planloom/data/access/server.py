"""Limits a database server. The filters run in the server, so only the role's rows and columns leave it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from planloom.data.access.backend import LimitedDatabase, Peers
from planloom.data.access.filters import Conditions
from planloom.data.access.lineage import withhold_views
from planloom.data.access.rules import Layout, Limit, RoleRules
from planloom.data.backend import Scan, ScanRequest
from planloom.data.catalog.profile import profiled
from planloom.data.databases.server.backend import SAMPLE_SECONDS, ServerBackend
from planloom.data.databases.server.describe import first_rows, outline
from planloom.data.databases.server.driver import Relation
from planloom.data.databases.server.pull import pull
from planloom.data.dialects import dialect_of
from planloom.data.records import NO_DIALECT, QueryContext, TableInfo
from planloom.data.sql.namespace import Target
from planloom.data.sql.statement import Statement, bind
from planloom.errors import ToolError


class LimitedServer(LimitedDatabase):
    _whole: ServerBackend

    def __init__(self, whole: ServerBackend, rules: RoleRules, peers: Peers) -> None:
        super().__init__(whole, rules, peers)
        self._columns: dict[str, Sequence[str]] = {}
        self.dialect = NO_DIALECT

    def _read_version(self) -> Hashable:
        # Some servers give no sign of a new table.
        return self._whole.version(), tuple(self._whole.tables())

    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        tables, dialect, self._columns = list(self._whole.tables()), self._whole.dialect, {}
        layout = Layout({table: limits.get(table.lower(), Limit()) for table in tables}, listed=tables)
        for table, limit in layout.limits.items():
            if limit.hidden:
                layout.limits[table] = limit.with_generated(self._whole.generated(table), dialect)
        withhold_views(layout, self._whole.views(), dialect, dialect_of(dialect).parser)
        return layout

    def _whole_columns(self, table: str) -> Sequence[str]:
        if table not in self._columns:
            self._columns[table] = self._whole.columns(table)
        return self._columns[table]

    def _scan(self, table: str, limit: Limit, request: ScanRequest, context: QueryContext) -> Scan:
        server, relation, label = self._whole.server, self._whole.relation(table), self.label(table)
        return server.read(
            lambda c: pull(server.driver, c, relation, label, request, context, self._rows(table, c, context)), context
        )

    def _describe(self, table: str, limit: Limit) -> TableInfo:
        whole, relation = self._whole, self._whole.relation(table)
        driver, context = whole.server.driver, QueryContext()
        info = whole.look_up(lambda c: outline(driver, c, relation, self.sql_name(table)))
        columns = tuple(column for column in info.columns if column.name.lower() not in limit.hidden)
        info = replace(info, columns=columns, row_count=None if limit.filters or relation.is_view else info.row_count)
        rows = whole.look_up(lambda c: self._rows(table, c, context))
        if self.source.sample:
            with suppress(ToolError):  # A slow filter still leaves the columns.
                return profiled(info, whole.look_up(lambda c: first_rows(driver, c, rows, info), SAMPLE_SECONDS))
        return info

    def _rows(self, table: str, connection: sa.Connection, context: QueryContext) -> Statement:
        """What follows FROM, to read the table as the role sees it."""

        def origin_of(target: Target) -> str | None:
            return self._limited(target.table, conditions) if target.backend is self else None

        driver = self._whole.server.driver
        conditions = Conditions(self, driver.dialect, lambda name: driver.quoted(connection, name), origin_of, context)
        return bind(f"{self._limited(table, conditions)} limited", conditions.values, driver.dialect)

    def _limited(self, table: str, conditions: Conditions) -> str:
        relation, limit = self._whole.relation(table), self.limit(table)
        return self._filtered(table, _name(relation, conditions), self._whole_columns(table), limit, conditions)

    def _filtered(self, table: str, origin: str, columns: Sequence[str], limit: Limit, conditions: Conditions) -> str:
        """A subquery in brackets, which names each visible column."""
        origin += " " if limit.filters else " whole"
        with self._following(table):
            for position, rule in enumerate(limit.filters):
                origin = f"(SELECT * FROM {origin}) " if position else origin
                origin += f"{conditions.alias(rule)} WHERE {conditions.of(rule, columns)}"
        return f"(SELECT {', '.join(map(conditions.quote, limit.visible(columns)))} FROM {origin})"


def _name(relation: Relation, conditions: Conditions) -> str:
    return ".".join(conditions.quote(part) for part in (relation.schema, relation.name) if part)

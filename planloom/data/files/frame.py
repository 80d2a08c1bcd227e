"""A DataFrame or an Arrow table as a source. It is read when first used; a later change needs a refresh."""

from collections.abc import Hashable, Sequence
from typing import Any

from planloom.data.backend import Backend, Scan, ScanRequest, scan_of
from planloom.data.catalog.profile import SAMPLED_ROWS
from planloom.data.records import QueryContext, TableInfo
from planloom.errors import ToolError, UsageError


class FrameBackend(Backend):
    kind = "frame"
    is_table = True
    _scan: Scan | None = None

    def version(self) -> Hashable:
        return None

    def tables(self) -> Sequence[str]:
        return [self.name]

    def columns(self, table: str) -> Sequence[str]:
        return list(self._arrow().column_names)

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        return self._loaded()

    def describe(self, table: str) -> TableInfo:
        from planloom.data.catalog.arrow import describe

        data = self._arrow()
        return describe(table, self.sql_name(table), data.slice(0, SAMPLED_ROWS), data.num_rows)

    def close(self) -> None:
        self._scan = None

    def _arrow(self) -> Any:
        return self._loaded().data

    def _loaded(self) -> Scan:
        from planloom.values import Table

        scan = self._scan
        if scan is None:
            try:
                scan = self._scan = scan_of(self.name, Table.of(self.source.url).arrow)
            except UsageError as error:
                raise ToolError(f'Source "{self.name}" can\'t be read. {error}') from None
        return scan

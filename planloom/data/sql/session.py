"""A locked-down DuckDB database that holds the tables of one query, and can be reused for queries on the same ones.

It runs on one thread, because with more the order of rows and the sum of floats vary from run to run.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from planloom import background, cancellation, forks
from planloom.data.backend import ParquetFile
from planloom.data.names import in_quotes
from planloom.data.records import VIEWS, QueryContext
from planloom.data.sql.results import Result, read
from planloom.data.sql.statement import Statement
from planloom.errors import ToolError

T = TypeVar("T")
# The name and the query of each view, after those that it is made from.
Definitions = Sequence[tuple[str, str]]

# A table up to this size is copied in, where a lookup is several times faster. The choice never depends on what
# ran before, since it can change the order of a join's rows.
_COPIED_BYTES = 32 * 2**20
_NOW = "getvariable('now')"
_CLOCK_MACROS = {
    **dict.fromkeys(("now", "get_current_timestamp", "transaction_timestamp"), f"() AS {_NOW}"),
    **dict.fromkeys(("today", "current_date"), f"() AS {_NOW}::DATE"),
    "current_localtimestamp": f"() AS {_NOW}::TIMESTAMP",
    "current_localtime": f"() AS {_NOW}::TIMESTAMP::TIME",
    "get_current_time": f"() AS {_NOW}::TIMETZ",
    "age": f"(a) AS system.main.age({_NOW}::DATE::TIMESTAMP, a::TIMESTAMP), (a, b) AS system.main.age(a, b)",
}
_USES_CLOCK = re.compile(r"now|today|current_|localtime|transaction_timestamp|\bag[eo]\b|_time\b", re.IGNORECASE)
USES_RANDOM = re.compile(r"random|uuid|sample|reservoir", re.IGNORECASE)


class DuckDBError(ToolError):
    """An error of DuckDB's, in its own words."""


@dataclass(frozen=True, eq=False)
class QueryInput:
    """A table's data, and each (schema, name) under which the query looks for it."""

    names: tuple[tuple[str, str], ...]
    data: Any

    @property
    def key(self) -> tuple[object, ...]:
        """A session serves every query whose mounts have the same keys."""
        return self.names, self.data if isinstance(self.data, ParquetFile) else None


class DuckDBSession:
    @forks.postponed()
    def __init__(self, inputs: Sequence[QueryInput], context: QueryContext, setup: str = "") -> None:
        """`setup` is SQL of our own, which runs just before the locks go on."""
        self._loaded: dict[int, Any] = {}
        self._now: datetime | None = None
        self._copied_bytes = min(_COPIED_BYTES, context.memory_mb * 2**20 // 16 // max(len(inputs), 1))
        self._connection = duckdb.connect(
            config={
                "threads": 1,
                "memory_limit": f"{context.memory_mb}MiB",
                "temp_directory": "",
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
            }
        )
        paths = [str(each.data.path) for each in inputs if isinstance(each.data, ParquetFile)]
        try:
            self._connection.execute(
                f"SET TimeZone = {literal(context.timezone)}; SET allowed_paths = [{', '.join(map(literal, paths))}];"
                "SET Calendar = 'gregorian'; SET python_enable_replacements = false; SET parquet_metadata_cache = true;"
                f"SET enable_progress_bar = false; {setup};"
                "SET enable_external_access = false; SET lock_configuration = true"
            )
        except duckdb.Error as error:
            self.close()
            raise DuckDBError(str(error)) from None

    def run(
        self, statement: Statement, inputs: Sequence[QueryInput], context: QueryContext, views: Definitions = ()
    ) -> Result:
        return self._cancellable(lambda: self._run(statement, inputs, context, views))

    def perform(self, work: Callable[[duckdb.DuckDBPyConnection], T], context: QueryContext) -> T:
        """Does `work` under the run's clock and seed, which a stored view may use though no query names them."""

        def pinned() -> T:
            self._set_clock(context.now or datetime.now(UTC))
            self._set_seed(context.seed)
            return work(self._connection)

        return self._cancellable(pinned)

    def unpinned(self, work: Callable[[duckdb.DuckDBPyConnection], T]) -> T:
        """Does `work` by the real clock, as a write must: with a seed, two runs would make the same keys."""
        return self._cancellable(lambda: work(self._connection))

    def close(self) -> None:
        self._connection.close()

    def _run(
        self, statement: Statement, inputs: Sequence[QueryInput], context: QueryContext, views: Definitions
    ) -> Result:
        for position, each in enumerate(inputs):
            if not _same(self._loaded.get(position), each.data):
                self._load(f"_input_{position}", each)
                self._loaded[position] = each.data
        every_sql = "\n".join([statement.sql, *(sql for _, sql in views)])
        if _USES_CLOCK.search(every_sql):
            self._set_clock(context.now or datetime.now(UTC))
        for position, (name, sql) in enumerate(views):
            # It is defined in `main`, or a bare name in it would first mean the view of that name.
            self._connection.execute(f"CREATE OR REPLACE VIEW main._view_{position} AS {sql}")
            self._name(VIEWS, name, f"_view_{position}")
        if USES_RANDOM.search(every_sql):
            self._set_seed(context.seed)
        self._connection.execute("BEGIN TRANSACTION READ ONLY")
        result = self._result(self._connection.sql(statement.sql, params=dict(statement.params) or None), context)
        self._connection.execute("ROLLBACK")
        return result

    def _result(self, relation: duckdb.DuckDBPyRelation, context: QueryContext) -> Result:
        return read(relation, context)

    def _load(self, handle: str, each: QueryInput) -> None:
        data, origin = each.data, handle
        if not isinstance(data, ParquetFile):
            self._connection.register(handle, data)
        elif re.search(r"[*?\[]", str(data.path)):
            from pyarrow.dataset import dataset  # It loads pandas.

            # DuckDB would take the path for a pattern.
            self._connection.register(handle, dataset(data.path, format="parquet"))
        else:
            columns = ", ".join(map(in_quotes, data.columns))
            origin = f"read_parquet({literal(str(data.path))}, hive_partitioning = false) AS file({columns})"
        size = data.size if isinstance(data, ParquetFile) else data.nbytes
        kind = "TABLE" if size <= self._copied_bytes else "VIEW"
        stored = f"{handle}_{kind}"
        self._connection.execute(
            f"DROP TABLE IF EXISTS {handle}_TABLE; DROP VIEW IF EXISTS {handle}_VIEW;"
            f"CREATE {kind} {stored} AS FROM {origin}"
        )
        for schema, name in each.names:
            self._name(schema, name, stored)

    def _name(self, schema: str, name: str, stored: str) -> None:
        self._connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {in_quotes(schema)};"
            f"CREATE OR REPLACE VIEW {in_quotes(schema)}.{in_quotes(name)} AS FROM main.{stored}"
        )

    def _set_seed(self, seed: int) -> None:
        self._connection.execute("SELECT setseed(?)", [seed % (2**31 - 1) / 2**31]).fetchall()

    def _set_clock(self, now: datetime) -> None:
        if now != self._now:
            self._connection.execute("SET VARIABLE now = ?::TIMESTAMPTZ", [now.isoformat()])
        if self._now is None:
            # A temporary macro comes before the built-in function of its name, in an attached file's views too.
            macros = (f'CREATE TEMP MACRO "{name}"{body}' for name, body in _CLOCK_MACROS.items())
            self._connection.execute(";".join(macros))
        self._now = now

    @forks.postponed()
    def _cancellable(self, work: Callable[[], T]) -> T:
        """Runs `work` on a thread, so that this one can interrupt it. It has always ended when this returns."""

        def translated() -> T:
            try:
                return work()
            except (duckdb.Error, pa.ArrowException, OSError, UnicodeError) as error:
                raise DuckDBError(str(error)) from None

        outcome = background.start(translated, "query")
        try:
            cancellation.wait(outcome)
        finally:
            while not outcome.done():
                self._connection.interrupt()  # Again and again, as it is lost when it falls between two statements.
                wait([outcome], 0.01)
        return outcome.result()


def _same(loaded: Any, data: Any) -> bool:
    if loaded is data or loaded is None or isinstance(data, ParquetFile):
        return loaded is not None
    # An artifact comes as a new table each time, but on the same memory.
    return bool(loaded.schema.equals(data.schema)) and _memory(loaded) == _memory(data)


def _memory(table: pa.Table) -> list[object]:
    return [
        (chunk.offset, len(chunk), [buffer and buffer.address for buffer in chunk.buffers()])
        for column in table.columns
        for chunk in column.chunks
    ]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""What every kind of database adds to a back end: it runs SQL of its own."""

from abc import abstractmethod
from collections.abc import Sequence

from planloom.data.backend import Backend
from planloom.data.records import QueryContext, QueryResult
from planloom.data.sql.statement import Batch, Statement
from planloom.errors import InDoubt, ToolError


class DatabaseBackend(Backend):
    @abstractmethod
    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        """Runs one statement that can't write."""

    @abstractmethod
    def write(self, batch: Batch, context: QueryContext) -> int:
        """Runs it in one transaction, and gives the number of rows changed. A commit with no outcome is `InDoubt`."""

    @abstractmethod
    def check(self, statement: Statement) -> None:
        """Raises UnknownName where the statement surely names something wrongly. Nothing is run."""


def require_write(verb: str, allowed: Sequence[str], source: str) -> None:
    """Refuses a statement for write_sql that starts with any other word."""
    if verb not in allowed:
        kinds = ", ".join(each.upper() for each in allowed if each != "with")
        raise ToolError(f'write_sql on source "{source}" takes one statement of these kinds: {kinds}.')


def commit_unknown(source: str, reason: str) -> InDoubt:
    return InDoubt(
        f'Source "{source}" did not confirm the write\'s commit ({reason}). It may or may not have been kept: '
        "look in the database."
    )

"""What every kind of database adds to a back end: it runs SQL of its own."""

from abc import abstractmethod
from collections.abc import Sequence

from planloom.data.backend import Backend
from planloom.data.records import QueryContext, QueryResult
from planloom.data.sql.statement import Statement
from planloom.errors import ToolError


class DatabaseBackend(Backend):
    @abstractmethod
    def query(self, statement: Statement, context: QueryContext) -> QueryResult:
        """Runs one statement that can't write."""

    @abstractmethod
    def write(self, statement: Statement, context: QueryContext) -> int:
        """Runs one statement, all or nothing, and gives the number of rows changed."""

    @abstractmethod
    def check(self, statement: Statement) -> None:
        """Raises UnknownName where the statement surely names something wrongly. Nothing is run."""


def require_write(verb: str, allowed: Sequence[str], source: str) -> None:
    """Refuses a statement for write_sql that starts with any other word."""
    if verb not in allowed:
        kinds = ", ".join(each.upper() for each in allowed if each != "with")
        raise ToolError(f'write_sql on source "{source}" takes one statement of these kinds: {kinds}.')

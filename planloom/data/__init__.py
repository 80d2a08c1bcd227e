"""Sources: the databases, files and frames that plans query with SQL.

`Sources` is the door. A query that names a database runs in it (`backends`); any other runs in DuckDB, over only
the tables that it names (`federation`).
"""

from planloom.data.records import QueryContext, QueryResult, Source
from planloom.data.sources import Sources

__all__ = ["QueryContext", "QueryResult", "Source", "Sources"]

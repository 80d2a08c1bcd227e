"""Sources: the databases, files and frames that plans query with SQL.

`Sources` is the entry point. Each package imports only those below it:

    search/      ranked search over documents and text columns
    access/      the sources as a role sees them, without its hidden columns and filtered rows
    databases/   a back end for each kind of database, in which a query with `source` runs
    sql/         SQL as text, and queries across sources, which run in DuckDB
    files/       back ends for data files, folders and frames
    catalog/     what the sources hold, as text for a planner

To add a kind of source, subclass `backend.Backend` or `databases.base.DatabaseBackend`, and choose it in `registry`.
"""

from planloom.data.access.rules import RoleRules
from planloom.data.records import Doubt, QueryContext, QueryResult, Source
from planloom.data.sources import Sources

__all__ = ["Doubt", "QueryContext", "QueryResult", "RoleRules", "Source", "Sources"]

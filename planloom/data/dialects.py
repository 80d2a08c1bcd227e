"""What is known of each kind of server: how it is kept from writing, and what reading it costs.

A plan's SQL goes only to a dialect that is listed here, and whose text `data.sql.statement` can split into tokens.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    parser: str | None = None
    """sqlglot's name for it. With none, a query can't be checked, and so is refused."""
    read_only: str | None = None
    """Begins a transaction in which the server itself refuses to write."""
    refused: str | None = None
    """A pattern for the names of its own functions that act, read files, or run SQL given as text."""
    has_transactions: bool = True
    is_metered: bool = False
    """Whether reading a table is billed, however few of its rows are asked for."""


_SET_READ_ONLY = "SET TRANSACTION READ ONLY"
_MYSQL = Dialect("mysql", "START TRANSACTION READ ONLY", r"sys_(exec|eval|set)|release_(lock|all_locks)")
# A connector's `system.query` passes text on to the database behind it.
_TRINO = "query|raw_query|native_query|procedure"
_DIALECTS = {
    "postgresql": Dialect("postgres", _SET_READ_ONLY),
    "cockroachdb": Dialect("postgres", _SET_READ_ONLY, "crdb_internal"),
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "oracle": Dialect("oracle", _SET_READ_ONLY, r"dbms_(?!lob$|random$)\w+|utl_(?!raw$|match$)\w+|\w*uritype"),
    "sqlite": Dialect("sqlite"),
    "mssql": Dialect("tsql", refused=r"xp_\w+|fn_(get_audit|xe_file|trace_get|dump_dblog)\w*|dm_os_(file|enum)\w+"),
    "redshift": Dialect("redshift", refused="change_(query|session|user)_priority|reboot_cluster", is_metered=True),
    "snowflake": Dialect(
        "snowflake",
        refused=r"system\$(?!typeof$).*|identifier|getnextval|to_query|result_scan|execute_\w+|get_presigned_url",
        is_metered=True,
    ),
    "bigquery": Dialect("bigquery", refused="external_query", has_transactions=False, is_metered=True),
    "databricks": Dialect(
        "databricks",
        refused=r"(try_)?reflect|java_method|read_\w+|http_request|remote_query|identifier|(try_)?secret",
        has_transactions=False,
        is_metered=True,
    ),
    "awsathena": Dialect("athena", refused=_TRINO, has_transactions=False, is_metered=True),
    "trino": Dialect("trino", refused=_TRINO, has_transactions=False),
    "presto": Dialect("presto", refused=_TRINO, has_transactions=False),
}


def dialect_of(name: str) -> Dialect:
    return _DIALECTS.get(name, Dialect(has_transactions=False))


def is_metered(url: str) -> bool:
    scheme, is_url, _ = url.lower().partition("://")
    return bool(is_url) and dialect_of(scheme.partition("+")[0]).is_metered

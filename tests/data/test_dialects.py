"""The servers that can't be started here. SQLite answers under their names, and notes what it was sent.

So this shows what Planloom sends and refuses to send, and not what those servers would make of it.
"""

import dataclasses
import sqlite3
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from planloom import Source
from planloom.data.databases.server.types import described_type
from planloom.data.sql.statement import tokens
from planloom.errors import InDoubt, ToolError

WAREHOUSES = ["bigquery", "snowflake", "redshift", "databricks", "awsathena"]
DIALECTS = ["mssql", "cockroachdb", "oracle", "trino", "presto", *WAREHOUSES]


@pytest.fixture
def server(declare, database, monkeypatch):
    """Declares the source `s`. `server.sent` has the statements that name its table `t`."""
    path, other = (
        database("CREATE TABLE t (id int, paid decimal(8, 2)); INSERT INTO t VALUES (1, 2)"),
        database("CREATE TABLE u (id int)", "other.sqlite"),
    )

    class StandIn(SQLiteDialect_pysqlite):
        supports_statement_cache = False

        def connect(self, *_, **__):
            connection = sqlite3.connect(path, check_same_thread=False)
            connection.execute("ATTACH ? AS other", [str(other)])
            return connection

        def create_connect_args(self, url):
            return [], {}

        @classmethod
        def get_pool_class(cls, url):
            return sa.NullPool

        def _get_default_schema_name(self, connection):
            return "main"

        def do_execute(self, cursor, statement, parameters, context=None):
            if not any(word in statement for word in ("sqlite_", "PRAGMA", "READ ONLY")):
                open_.sent.append(statement)
            cursor.execute("SELECT 1" if "READ ONLY" in statement else statement, parameters)

    def open_(dialect, place="main", **options):
        monkeypatch.setitem(sa.dialects.registry.impls, f"{dialect}.standin", lambda: StandIn)
        return declare(s=Source(f"{dialect}+standin:///{place}", **options))

    open_.sent = []
    return open_


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_select_runs_and_nothing_else_is_sent(server, dialect):
    client = server(dialect)
    assert client.column("SELECT id FROM t WHERE id = :id AND 'delete' <> ';'", {"id": 1}, "s") == [1]
    for sql in ("DELETE FROM t", "SELECT 1; DELETE FROM t", "WITH w AS (SELECT 1) DELETE FROM t", "SELECT 1 INTO x"):
        with pytest.raises(ToolError):
            client.rows(sql, source="s")
    assert len(server.sent) == 1


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("mssql", "select 1 delete from t commit"),
        ("mssql", "select 1delete from t"),
        ("mssql", "select 1.edelete from t"),
        ("mssql", "select 0x1update t set id = 2"),
        ("mssql", "select 1 as [a]]'] delete from t --']"),
        ("mssql", "select 1 `a delete from t `"),
        ("mssql", "select id from t commit"),
        ("mssql", "select id from t shutdown"),
        ("mssql", "select id from t exec('delete from t')"),
        ("mssql", "select 1 truncate table t"),
        ("mssql", "select 1 disable trigger all on t"),
        ("mssql", "select id from t with (xlock)"),
        ("mssql", "select next value for counter"),
        ("snowflake", r"select '\'', 1; delete from t --'"),
        ("snowflake", "select 1 // '\n; delete from t --'"),
        ("snowflake", "select $$'$$; delete from t --'"),
        ("snowflake", "select system$cancel_all_queries(1)"),
        ("snowflake", "select identifier('system$abort_session')(1)"),
        ("snowflake", "select counter.nextval"),
        ("snowflake", "select 1 ->> truncate t"),
        ("snowflake", "select $1 from @files"),
        ("snowflake", "with p as procedure() returns int language sql as $$ delete from t $$ call p()"),
        ("bigquery", "select '''it's'''; delete from t where true --'"),
        ("bigquery", r"select 1 as `\``; delete from t where true --`"),
        ("bigquery", "select * from external_query('c', 'delete from t')"),
        ("oracle", "select q'[']' from dual; delete from t --'"),
        ("oracle", "select dbms_xmlgen.getxml('select 1') from dual"),
        ("redshift", r"select '\''; delete from t --'"),
        ("databricks", r"select r'\'; delete from t --'"),
        ("databricks", "select java_method('a', 'b')"),
        ("trino", r"select e'\'; delete from t --'"),
        ("trino", "select * from table(pg.system.query(query => 'delete from t'))"),
    ],
)
def test_what_a_dialect_would_run_as_a_write_is_not_sent(server, dialect, sql):
    with pytest.raises(ToolError):
        server(dialect).rows(sql, source="s")
    assert server.sent == []


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("mssql", "SELECT TOP 5 [delete], 1.5e3, t1.email FROM t t1 WITH (NOLOCK) WHERE N'a\\' <> 'commit'"),
        ("mssql", "SELECT CASE WHEN id = 1 THEN 0x1F END FROM t ORDER BY 1 OFFSET 1 ROWS FETCH NEXT 2 ROWS ONLY"),
        ("mssql", "SELECT * FROM t a INNER MERGE JOIN t b ON a.id = b.id"),
        (
            "snowflake",
            r"SELECT 'it\'s :x;', $$a ' :y$$, v:update::int, insert('a', 1, 1, 'b'), system$typeof(1) FROM t",
        ),
        ("bigquery", r"""SELECT '''it's :x;''', r"\d:y", t.update FROM t"""),
        ("oracle", "SELECT q'{it's :x;}' FROM t"),
    ],
)
def test_its_own_syntax_is_sent_as_it_was_written(server, dialect, sql):
    with pytest.raises(ToolError, match="The query failed"):  # SQLite doesn't know it.
        server(dialect).rows(sql, source="s")
    assert server.sent == [sql]


def test_snowflakes_comments_are_comments():
    assert [token.text for token in tokens("SELECT 1 // it's :x\n, 'a//b'", "snowflake")] == [
        "SELECT",
        "1",
        ",",
        "'a//b'",
    ]


def test_a_write_on_sql_server_cannot_commit_itself(server):
    client = server("mssql", writable=True)
    assert client.write("UPDATE t SET id = :id", [{"id": 2}, {"id": 3}], "s") == 2
    with pytest.raises(ToolError, match="one statement"):
        client.write("UPDATE t SET id = 4 COMMIT", source="s")
    assert len(server.sent) == 2


def test_an_unknown_dialect_is_queried_only_through_duckdb(server):
    client = server("other")
    with pytest.raises(ToolError, match="Leave out `source`"):
        client.rows("SELECT id FROM t", source="s")
    assert server.sent == []
    assert client.column("SELECT id FROM s.t") == [1]


@pytest.mark.parametrize("dialect", ["bigquery", "other"])
def test_a_list_of_values_is_refused_where_there_are_no_transactions(server, dialect):
    with pytest.raises(ToolError, match="undone as one"):
        server(dialect, writable=True).write("DELETE FROM t WHERE id = :id", [{"id": 1}, {"id": 2}], "s")
    assert server.sent == []


@pytest.mark.parametrize("dialect", WAREHOUSES)
def test_a_warehouse_is_sampled_only_when_asked(server, dialect):
    def table(**options):
        return server(dialect, **options).sources.catalog().sources[0].tables[0]

    assert ([column.name for column in table().columns], server.sent) == (["id", "paid"], [])
    assert table(sample=True).columns[0].values == (1,)
    assert dataclasses.replace(Source(f"{dialect}://x"), writable=True).sample is False
    assert Source("postgresql://x").sample is True


def test_a_warehouse_is_not_sampled_again_after_minutes_or_a_write(server, monkeypatch):
    client = server("snowflake", "db/main", sample=True, writable=True)
    catalog = client.sources.catalog()
    client.write("DELETE FROM t", source="s")
    monkeypatch.setattr("planloom.data.databases.server.driver._STALE_SECONDS", 1e-9)
    assert client.sources.catalog() is catalog
    client.write("CREATE TABLE v (id int)", source="s")
    assert len(client.sources.catalog().sources[0].tables) == 2


@pytest.mark.parametrize(
    ("dialect", "place", "options", "names"),
    [
        ("bigquery", "main", {}, ["t"]),
        ("bigquery", "main", {"tables": ["t", "other.u"]}, ["t", "other.u"]),
        ("bigquery", "", {}, ["t", "other.u"]),
        ("snowflake", "db/main", {}, ["t"]),
        ("snowflake", "db", {}, ["t", "other.u"]),
    ],
)
def test_only_the_urls_dataset_is_listed(server, dialect, place, options, names):
    assert [table.name for table in server(dialect, place, **options).sources.catalog().sources[0].tables] == names


@pytest.mark.parametrize("source", ["s", None])
def test_an_empty_result_has_the_tables_types_where_the_driver_gives_none(server, source):
    table = server("snowflake").result("SELECT * FROM t WHERE id = 0", source=source).table
    assert table.schema == pa.schema({"id": pa.int64(), "paid": pa.decimal128(38, 2)})


@pytest.mark.parametrize(
    ("dialect", "code", "scale", "kind"),
    [
        ("mssql", Decimal, 2, pa.decimal128(38, 2)),
        ("mssql", str, 0, pa.string()),
        ("mssql", 5, None, pa.decimal128(38, 0)),
        ("snowflake", 0, 0, pa.int64()),
        ("snowflake", 8, 9, pa.timestamp("us")),
        ("bigquery", "TIMESTAMP", None, pa.timestamp("us", "UTC")),
        ("bigquery", "FLOAT64", None, pa.float64()),
        ("oracle", SimpleNamespace(name="DB_TYPE_DATE"), None, pa.timestamp("us")),
        ("trino", "decimal(10,3)", None, pa.decimal128(38, 3)),
        ("trino", "timestamp(3) with time zone", None, pa.timestamp("us", "UTC")),
    ],
)
def test_each_drivers_description_gives_a_type(dialect, code, scale, kind):
    assert described_type(("c", code, None, None, None, scale, True), dialect, SimpleNamespace(DECIMAL=5)) == kind


@pytest.mark.parametrize(("error", "raised"), [(TimeoutError("no reply"), InDoubt), (sqlite3.Error("no"), ToolError)])
def test_a_write_with_no_transaction_is_in_doubt_only_if_its_reply_is_lost(server, monkeypatch, error, raised):
    def fail(*_):
        raise error

    monkeypatch.setattr("planloom.data.databases.server.driver.Driver.write", fail)
    with pytest.raises(raised):
        server("bigquery", writable=True).write("DELETE FROM t WHERE true", source="s")

"""`write_sql` through an Engine, on each kind of database."""

import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import duckdb
import pytest

from planloom import Source
from planloom.errors import ToolError
from tests.support.relay import relay_to

SCRIPT = "CREATE TABLE ledger (id int PRIMARY KEY, note varchar(40))"
INSERT = "INSERT INTO ledger VALUES (:id, :note)"
ROWS = [{"id": 1, "note": "it's 5%"}, {"id": 2, "note": None}, {"id": 3, "note": ":id"}]
SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mariadb")]


@pytest.fixture(params=["sqlite", "duckdb", *SERVERS])
def url(request, tmp_path):
    if request.param in ("postgres", "mariadb"):
        server = request.getfixturevalue(request.param)
        return server.url(server.create(SCRIPT))
    path = tmp_path / f"books.{request.param}"
    with closing((sqlite3 if request.param == "sqlite" else duckdb).connect(path)) as connection:
        connection.execute(SCRIPT)
    return path


@pytest.fixture
def books(make_engine, url):
    return lambda **settings: make_engine(sources={"db": Source(url, writable=True)}, **settings)


def ledger(engine):
    return engine.sql("SELECT * FROM ledger ORDER BY id", source="db")


def test_a_list_is_one_action_that_is_approved_resumed_and_replayed_once(books):
    plan = f"""print(write_sql({INSERT!r}, {ROWS!r}, source="db"))
print(write_sql("DELETE FROM ledger WHERE id IN :ids", [{{"ids": [3, 4]}}, {{"ids": []}}], source="db"))"""
    engine = books()
    run = engine.run(plan)
    assert (len(run.pending), run.pending[0].arguments["params"], ledger(engine)) == (2, ROWS, [])
    engine.close()
    engine = books()
    run = engine.approve(run.id)
    assert (run.status, run.output, len(run.calls)) == ("succeeded", "3\n1\n", 2)
    assert engine.replay(run.id).output == run.output
    assert ledger(engine) == ROWS[:2]


@pytest.mark.parametrize(
    ("last", "reason"),
    [({"id": 1, "note": "again"}, "(?i)unique|duplicate"), ({"id": 9}, "no value"), ((9, "x"), "list of dicts")],
)
def test_one_bad_row_is_named_and_none_is_kept(books, last, reason):
    engine = books(actions="allow")
    run = engine.run(f"write_sql({INSERT!r}, {[*ROWS, last]!r}, source='db')")
    assert (run.status, ledger(engine)) == ("failed", [])
    assert "params[3]" in run.error.message
    assert re.search(reason, run.error.message)


@pytest.mark.parametrize("frame", [False, True])
def test_the_rows_of_a_query_can_be_the_values(books, frame):
    plan = f"""rows = run_sql("SELECT i AS id, if(i = 7, NULL, 'n' || i) AS note FROM range(300) t(i)", frame={frame})
print(write_sql({INSERT!r}, rows, source="db"), write_sql({INSERT!r}, rows[:0], source="db"))"""
    engine = books()
    run = engine.run(plan)
    assert run.pending[0].arguments["params"][7] == {"id": 7, "note": None}
    assert engine.approve(run.id).raise_for_status().output == "300 0\n"
    assert ledger(engine)[6:8] == [{"id": 6, "note": "n6"}, {"id": 7, "note": None}]


def test_a_list_is_refused_for_a_change_of_definition(declare, url):
    with pytest.raises(ToolError, match="not for DROP"):
        declare(shop=Source(url, writable=True)).write("DROP TABLE ledger", [{}, {}])


def test_a_list_is_one_transaction_even_if_the_url_asks_for_autocommit(declare, mariadb):
    name = mariadb.create(SCRIPT)
    with pytest.raises(ToolError, match=r"params\[3\]"):
        declare(shop=Source(f"{mariadb.url(name)}?autocommit=true", writable=True)).write(INSERT, ROWS * 2)
    assert mariadb.run("SELECT count(*) FROM ledger", name) == [(0,)]


@pytest.fixture(params=SERVERS)
def flaky(request, make_engine):
    """An Engine, and the relay through which it reaches its database."""
    server = request.getfixturevalue(request.param)
    with relay_to(server.port) as relay:
        url = relay.url(server.url(server.create(SCRIPT))) + ("?ssl_disabled=true" * (request.param == "mariadb"))
        yield make_engine(sources={"db": Source(url, writable=True)}, actions="allow"), relay


CAREFUL = f"""try:
    write_sql({INSERT!r}, {ROWS!r}, source="db")
except Exception:
    print("caught")
print("on")"""


@pytest.mark.parametrize("happened", [True, False])
def test_a_commit_with_no_reply_is_in_doubt_until_a_person_resolves_it(flaky, happened):
    engine, relay = flaky
    assert ledger(engine) == []  # Connecting sends AUTOCOMMIT.
    relay.drop_at(b"COMMIT", delivered=happened)
    run = engine.run(CAREFUL)
    assert (run.status, run.output, ledger(engine)) == ("in_doubt", "", ROWS * happened)
    run = engine.resolve(run.id, happened=happened)
    assert (run.status, run.output, ledger(engine)) == ("succeeded", "on\n", ROWS)
    assert engine.replay(run.id).output == "on\n"


def test_a_connection_lost_before_the_commit_is_a_plain_failure(flaky):
    engine, relay = flaky
    relay.drop_at(b"INSERT", delivered=True)
    assert (engine.run(CAREFUL).output, ledger(engine)) == ("caught\non\n", [])


@pytest.mark.parametrize("flaky", SERVERS[1:], indirect=True)
def test_a_statement_that_commits_itself_is_in_doubt_too(flaky):
    engine, relay = flaky
    assert engine.run("write_sql('DROP TABLE absent', source='db')").status == "failed"
    relay.drop_at(b"DROP", delivered=True)
    assert engine.run("write_sql('DROP TABLE ledger', source='db')").status == "in_doubt"


def test_a_commit_that_the_server_refuses_is_a_plain_failure(declare, postgres):
    name = postgres.create("CREATE TABLE t (n numeric UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(ToolError, match="duplicate key"):
        declare(shop=Source(postgres.url(name), writable=True)).write(
            "INSERT INTO t VALUES (:n)", [{"n": Decimal(1)}] * 2
        )

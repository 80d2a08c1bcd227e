"""A role's private SQLite database answers as the original would, if that held only the role's data."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from planloom import Source
from tests.data.access.shop import MARKER, column, sqlite_file

MINE = {"shop.notes": "rep = :owner"}
NOTES = f"""CREATE TABLE notes (id INTEGER PRIMARY KEY, rep TEXT, body TEXT);
    INSERT INTO notes VALUES (4, 'ada', 'late parcel'), (7, 'bo', 'late {MARKER}');"""


@pytest.fixture
def database(tmp_path):
    return lambda script: sqlite_file(tmp_path / "shop.sqlite", script)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_types_collations_and_rowids_are_kept(database, limited, encoding):
    ada = limited(
        database(f"""PRAGMA encoding = '{encoding}';
            CREATE TABLE t (name TEXT COLLATE NOCASE, n DECIMAL(8, 2), raw, pay); CREATE INDEX by_pay ON t (pay);
            INSERT INTO t (rowid, name, n, raw, pay) VALUES (5, 'Ada', 7, '1', 9), (6, 'Bo', 1, 1, 9);
            CREATE TABLE s (k TEXT PRIMARY KEY, v ANY) STRICT, WITHOUT ROWID; INSERT INTO s VALUES ('a', '01');"""),
        hide=["shop.t.pay"],
        rows={"shop.t": "name = :owner"},
    )

    sql = "SELECT t.rowid AS id, n / 2 AS half, n = '7' AS same, typeof(raw) AS raw, v FROM t, s WHERE name = 'ADA'"
    assert ada.sql(sql, source="shop") == [{"id": 5, "half": 3, "same": 1, "raw": "text", "v": "01"}]


def test_a_hidden_column_has_no_other_name(database, limited, refused):
    ada = limited(
        database("""CREATE TABLE staff (ssn INTEGER PRIMARY KEY, pay INT, bonus AS (pay / 10), twice AS ("bonus" * 2),
            login TEXT, loud AS (upper(login))); INSERT INTO staff (ssn, pay, login) VALUES (555, 900, 'ada');
            CREATE VIEW quoted AS SELECT "pay" AS p FROM staff; CREATE VIEW everything AS SELECT * FROM staff;
            CREATE VIEW renamed (a, b, c, d, e, f) AS SELECT * FROM staff; ANALYZE;
            CREATE VIEW counts AS SELECT * FROM sqlite_stat1"""),
        hide=["shop.staff.ssn", "shop.staff.pay"],
    )

    assert ada.sql("SELECT rowid AS n, * FROM staff", source="shop") == [{"n": 1, "login": "ada", "loud": "ADA"}]
    for source in (None, "shop"):
        assert ada.sql("SELECT * FROM everything", source=source) == [{"login": "ada", "loud": "ADA"}]
        for view in ("quoted", "renamed", "counts"):
            refused(ada, f"SELECT * FROM {view}", "not available to the role", source)
    refused(ada, 'SELECT sum("pay") FROM staff', 'No column "pay"', "shop")
    refused(ada, "SELECT sql FROM sqlite_master", "can't be used", "shop")
    refused(ada, "SELECT * FROM whole.staff", "No table", "shop")


def test_full_text_tables_hold_only_the_roles_rows(database, limited, refused):
    ada = limited(
        database(f"""{NOTES} CREATE VIRTUAL TABLE outside USING fts5(body, content=notes, content_rowid=id);
            INSERT INTO outside (outside) VALUES ('rebuild'); CREATE VIRTUAL TABLE terms USING fts5vocab(outside, row);
            CREATE VIRTUAL TABLE fed USING fts5(body);
            CREATE TRIGGER feed AFTER INSERT ON notes BEGIN INSERT INTO fed VALUES (new.body); END;
            CREATE VIRTUAL TABLE own USING fts5(rep, body); INSERT INTO own SELECT rep, body FROM notes;
            CREATE VIEW shadow AS SELECT * FROM own_content"""),
        rows={**MINE, "shop.own": "rep = :owner"},
    )

    assert column(ada, "SELECT c1 FROM own_content", "shop") == ["late parcel"]
    for table in ("outside", "own"):
        assert column(ada, f"SELECT body FROM {table} WHERE {table} MATCH 'late'", "shop") == ["late parcel"]
        assert column(ada, f"SELECT body FROM {table}") == ["late parcel"]
    for table in ("fed", "shadow", "terms"):
        refused(ada, f"SELECT * FROM {table}", "not available to the role|No table", "shop")


def test_a_view_can_have_rules_of_its_own(database, limited, refused):
    path = database(f"{NOTES} CREATE VIEW recent AS SELECT * FROM notes WHERE id > 0")
    only = limited(Source(path, tables=["recent"]), rows={"shop.recent": "rep = :owner"}, hide=["shop.recent.id"])
    both = limited(path, rows={**MINE, "shop.recent": "body LIKE 'late%'"}, hide=["shop.recent.id"])

    for user in (only, both):
        assert user.sql("SELECT * FROM recent", source="shop") == [{"rep": "ada", "body": "late parcel"}]
    refused(only, "SELECT * FROM notes", "No table", "shop")


def test_the_copy_follows_the_source_and_the_runs_clock_and_is_deleted(database, make_engine, workspace):
    rows = {"shop.notes": "rep = :owner AND id <= CAST(strftime('%d', 'now') AS INT)"}
    engine = make_engine(sources={"shop": database(NOTES)}, roles={"sales": {"rows": rows}})

    def count(day):
        plan = "print(len(run_sql('SELECT * FROM notes', source='shop')))"
        return engine.as_user("ada", role="sales").run(plan, now=datetime(2025, 1, day, tzinfo=UTC)).output

    assert [count(3), count(4)] == ["0\n", "1\n"]
    database("INSERT INTO notes VALUES (1, 'ada', 'new')")
    assert count(4) == "2\n"
    files = list(workspace.rglob("role-*/*"))
    assert len({path.parent for path in files}) == 1
    assert not any(MARKER.encode() in path.read_bytes() for path in files)
    engine.close()
    assert not list(workspace.rglob("role-*"))


def test_callers_at_once_never_meet_each_others_rows(database, make_engine):
    engine = make_engine(sources={"shop": database(NOTES)}, roles={"sales": {"rows": MINE}})

    def reps(number):
        user = engine.as_user(("ada", "bo")[number % 2], role="sales")
        return column(user, "SELECT rep FROM notes", "shop" if number % 3 else None)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(reps, range(24))) == [["ada"], ["bo"]] * 12

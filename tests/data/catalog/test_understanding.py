import sqlite3
import time
from contextlib import closing

import pyarrow as pa
import pytest
import time_machine

from planloom.cancellation import Cancelled, Token
from planloom.data import Source, Sources
from planloom.data.catalog import Catalog, ColumnInfo, SourceInfo, TableInfo, relevant
from planloom.data.databases.sqlite.backend import SQLiteBackend
from planloom.errors import NotFoundError, ToolError, UsageError
from tests.support.files import sqlite_file

SCHOOL = """
CREATE TABLE pupils (id INTEGER PRIMARY KEY, name TEXT, gender TEXT, fax TEXT, born DATE);
CREATE TABLE clubs (id INTEGER PRIMARY KEY, title TEXT, fee REAL);
CREATE TABLE m2m (a INTEGER REFERENCES pupils, b INTEGER REFERENCES clubs);
CREATE TABLE rooms (id INTEGER PRIMARY KEY, floor INTEGER);
INSERT INTO pupils VALUES (1, 'Ada', 'Girl', '+1 555 010 2000', '2012-03-04'), (2, 'Bo', 'Boy', NULL, '2011-01-02'),
    (3, 'Cy', 'Boy', '+1 555 010 2000', '2013-05-06'), (4, 'Di', 'Girl', NULL, '2012-07-08'),
    (5, 'Quentin', 'Boy', NULL, '2012-09-10');
INSERT INTO clubs VALUES (1, 'Chess', 5), (2, 'Choir', 7.5), (3, 'Judo', 20), (4, 'Rowing', 12);
"""


@pytest.fixture
def school(tmp_path):
    return sqlite_file(tmp_path / "school.sqlite", SCHOOL)


@pytest.fixture
def catalog_of(tmp_path):
    """Each call starts afresh, as a new process does."""

    def catalog_of(refresh=False, **declared):
        with closing(Sources(declared, cache_dir=tmp_path / "cache")) as sources:
            return sources.catalog(refresh=refresh)

    return catalog_of


@pytest.fixture
def reads(monkeypatch):
    tables, describe = [], SQLiteBackend.describe
    monkeypatch.setattr(SQLiteBackend, "describe", lambda self, table: tables.append(table) or describe(self, table))
    return tables


def guesses(catalog):
    return {link.condition for link in catalog.relationships if link.origin == "inferred"}


def test_the_text_gives_nulls_ranges_and_only_real_categories(catalog_of, school):
    lines = catalog_of(school=school).describe("Is Quentin here?", 5000).splitlines()
    assert '  gender TEXT values: "Boy", "Girl"' in lines
    assert '  fax TEXT e.g. "+1 555 010 2000"; 3 NULLs' in lines
    assert '  born DATE from "2011-01-02" to "2013-05-06"' in lines
    assert "  fee REAL from 5.0 to 20.0" in lines
    assert '  name TEXT e.g. "Quentin", "Ada", "Bo", "Cy"' in lines


def test_values_find_the_tables_and_a_bridge_joins_them(catalog_of, school):
    catalog, question = catalog_of(school=school), "How many boys do judo?"
    assert {table.name for table in relevant(catalog, question, limit=3)} == {"pupils", "m2m", "clubs"}
    assert "JOIN school.m2m ON" in catalog.describe(question, 5000)
    assert relevant(catalog, "zebras", limit=3) == ()


def test_comments_find_a_table_and_are_shown():
    tables = (TableInfo("t1", "t1"), TableInfo("t2", "t2", (ColumnInfo("x", "INT", comment="Net\nrevenue"),)))
    catalog = Catalog((SourceInfo("erp", "duckdb", "duckdb", None, False, tables),))
    assert relevant(catalog, "revenues", limit=1) == tables[1:]
    assert "x INT -- Net revenue" in catalog.describe("revenues", 500)


def test_a_join_path_bridges_flags_and_admits_what_it_cannot_reach(catalog_of, school):
    catalog = catalog_of(school=school)
    path = catalog.join_path(["pupils", "school.CLUBS", "rooms"])
    assert [(join.table, join.multiplies_rows) for join in path.joins] == [
        ("school.m2m", True),
        ("school.clubs", False),
    ]
    assert (path.bridges, path.unreachable) == (("school.m2m",), ("school.rooms",))
    with pytest.raises(NotFoundError, match=r"school\.pupils"):
        catalog.join_path(["school.pupil"])
    with pytest.raises(UsageError, match="could be"):
        catalog_of(a=school, b=school).join_path(["pupils"])


def test_links_are_inferred_across_sources_where_values_agree(catalog_of, school):
    marks = pa.table({"id": [1, 2, 3], "PupilId": [1, 1, 2], "club_id": [70, 80, 80], "score": [1, 2, 3]})
    notes = pa.table({"pupil_name": ["Ada", "Bo", "Cy", "Di", "Quentin", "Bo"]})
    catalog = catalog_of(school=school, marks=marks, notes=notes)
    assert guesses(catalog) == {"marks.PupilId = school.pupils.id", "notes.pupil_name = school.pupils.name"}
    assert "marks.PupilId = school.pupils.id (inferred)" in catalog.describe("", 5000)


def test_no_link_is_inferred_where_two_keys_fit_alike(catalog_of, school):
    assert "marks" not in str(guesses(catalog_of(a=school, b=school, marks=pa.table({"pupil_id": [1, 1, 2]}))))


def test_without_sampling_no_value_is_in_the_catalog_or_left_on_disk(catalog_of, school, tmp_path):
    catalog_of(school=school)
    catalog = catalog_of(school=Source(school, sample=False))
    (stored,) = (tmp_path / "cache" / "catalog").iterdir()
    everything = f"{catalog.to_dict()} {catalog.describe('boy Quentin', 5000)} {stored.read_text()}"
    assert "gender" in everything
    assert not [value for value in ("Boy", "Quentin", "2011-", "555 010") if value in everything]


def test_the_cache_outlives_the_process_until_a_change_damage_or_a_request(catalog_of, school, reads, tmp_path):
    first = catalog_of(school=school)
    assert (catalog_of(school=school), len(reads)) == (first, 4)
    assert (catalog_of(refresh=True, school=school), len(reads)) == (first, 8)
    next((tmp_path / "cache" / "catalog").iterdir()).write_text("[")
    assert catalog_of(school=school) == first
    sqlite_file(school, "UPDATE pupils SET gender = 'Lad' WHERE gender = 'Boy'")
    assert '"Lad"' in catalog_of(school=school).describe("", 5000)
    assert "pupils" not in catalog_of(school=Source(school, tables=["clubs"])).describe("", 5000)


def test_a_commit_that_lies_in_a_write_ahead_log_is_seen(catalog_of, school):
    with closing(sqlite3.connect(school)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        catalog_of(school=school)
        writer.executescript("CREATE TABLE fresh (x)")
        assert "school.fresh" in catalog_of(school=school).describe("", 5000)


def test_a_source_is_read_again_after_its_interval(school, reads, tmp_path):
    with closing(Sources({"school": Source(school, refresh_seconds=600)}, cache_dir=tmp_path)) as sources:
        assert sources.catalog() is sources.catalog()
        with time_machine.travel(time.time() + 601):
            sources.catalog()
    assert len(reads) == 8


@pytest.mark.parametrize("option", [{"sample": "no"}, {"refresh_seconds": 0}, {"refresh_seconds": "1h"}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        Source("a.csv", **option)


@pytest.mark.parametrize("cause", [Cancelled(), ToolError("Too late.")])
def test_a_cancelled_catalog_stops_and_keeps_no_problem(declare, shop_path, monkeypatch, cause):
    sources, token, describe = declare(shop=shop_path).sources, Token(), SQLiteBackend.describe
    described = []

    def cancelling(self, table):
        described.append(table)
        token.cancel(cause)
        return describe(self, table)

    monkeypatch.setattr(SQLiteBackend, "describe", cancelling)
    with token, pytest.raises(type(cause)):
        sources.catalog()
    assert len(described) == 1
    (source,) = sources.catalog().sources
    assert [table.problem for table in (source, *source.tables)] == [None] * 5

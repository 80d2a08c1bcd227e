import json
import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from planloom.data import Source, Sources
from planloom.data.names import quoted
from tests.support.files import sqlite_file

SCHEMA = """
CREATE TABLE artists (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE albums (id INTEGER PRIMARY KEY, artist INTEGER REFERENCES Artists, title TEXT);
CREATE TABLE "order" ("day sold" DATE, album INTEGER REFERENCES albums (id), lost REFERENCES nowhere);
CREATE TABLE survey (gender TEXT, remark TEXT, score REAL);
CREATE VIEW broken AS SELECT * FROM nowhere;
INSERT INTO survey VALUES ('Girl', printf('%.500c', 'x'), 9e999), ('Boy', 'Fine' || char(10) || 'Table fake', 1);
"""


@pytest.fixture
def path(tmp_path):
    return sqlite_file(tmp_path / "music.sqlite", SCHEMA)


@pytest.fixture
def sources(path, tmp_path):
    (tmp_path / "fans.csv").write_text("artist id,postcode\n1,01234\n")
    declared = {"music": Source(path, writable=True, description="The label's records"), "fans": tmp_path / "fans.csv"}
    stated = ["fans.artist id -> Music.artists.ID", 'music."order".albm -> music.albums.id']
    with closing(Sources(declared, cache_dir=tmp_path / "cache", relationships=stated)) as sources:
        yield sources


def tables(catalog):
    return {table.sql_name: table for source in catalog.sources for table in source.tables}


def test_the_catalog_holds_sources_tables_keys_and_values(sources):
    catalog = sources.catalog()
    assert [(s.name, s.kind, s.dialect, s.writable) for s in catalog.sources] == [
        ("music", "sqlite", "sqlite", True),
        ("fans", "csv", "duckdb", False),
    ]
    found = tables(catalog)
    gender, remark, _ = found["music.survey"].columns
    assert (found["music.survey"].row_count, found["music.albums"].primary_key) == (2, ("id",))
    assert (gender.values, remark.values, remark.samples[0]) == (("Boy", "Girl"), (), "x" * 60 + "...")
    assert [(c.name, c.type) for c in found["fans"].columns] == [("artist id", "BIGINT"), ("postcode", "VARCHAR")]
    assert "nowhere" in found["music.broken"].problem
    assert json.loads(json.dumps(catalog.to_dict(), allow_nan=False)) == catalog.to_dict()


def test_relationships_are_the_declared_and_the_stated(sources):
    catalog = sources.catalog()
    assert [(link.condition, link.origin) for link in catalog.relationships] == [
        ("music.albums.artist = music.artists.id", "declared"),
        ('music."order".album = music.albums.id', "declared"),
        ('fans."artist id" = music.artists.id', "user"),
    ]
    assert 'Did you mean "album"' in catalog.warnings[0]
    assert "music" not in str(sources.only(["fans"]).catalog().to_dict()).lower()


def test_hidden_tables_are_nowhere_in_it(path, tmp_path):
    declared, stated = {"music": Source(path, tables=["albums"])}, ["music.albums.artist -> music.artists.id"]
    with closing(Sources(declared, cache_dir=tmp_path, relationships=stated)) as sources:
        assert "artists" not in str(sources.catalog().to_dict()).lower()


def test_a_source_is_read_again_only_when_it_changes_or_on_request(sources, path):
    first = sources.catalog().sources
    sqlite_file(path, "INSERT INTO artists VALUES (1, 'Ada')")
    second = sources.catalog()
    assert tables(second)["music.artists"].row_count == 1
    assert second.sources[1] is first[1]
    assert sources.catalog(refresh=True).sources[1] is not first[1]


def test_an_endless_view_and_an_unreadable_file_do_not_hold_it_up(sources, path, tmp_path):
    sqlite_file(
        path, "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT i FROM n"
    )
    (tmp_path / "fans.csv").write_text("a\n1,2\n")
    catalog = sources.catalog()
    assert tables(catalog)["music.endless"].row_count is None
    text = catalog.describe("", 5000)
    assert "seen in the first 10,000 rows: 1" in text
    assert "Line 2 has 2 cells" in text


def test_the_description_leads_with_what_the_question_is_about(sources):
    text = sources.catalog().describe("How many girls answered?", 5000)
    headings = [line for line in text.splitlines() if line.startswith("Table")]
    assert headings[0] == "Table music.survey (2 rows)"
    assert "Table fake" not in headings
    for part in ['gender TEXT values: "Boy", "Girl"', "The label's records", "music.albums.artist = music.artists.id"]:
        assert part in text
    assert "Left out" not in text


def test_the_description_fits_any_budget_and_says_what_it_left_out(sources):
    catalog = sources.catalog()
    for budget in range(0, 1200, 7):
        text = catalog.describe("Which artist has the most albums?", budget)
        assert len(text) <= budget
        shown = sum(line.startswith(("Table", "View")) for line in text.splitlines())
        assert budget < 40 or shown == 6 or f"Left out for lack of room ({6 - shown})" in text
    assert "music.albums.artist = music.artists.id" in catalog.describe("Which artist has the most albums?", 400)


def test_a_very_wide_table_keeps_the_columns_that_the_question_names(tmp_path):
    wide = pa.table({name: [1] for name in [*(f"c{n}" for n in range(500)), "revenue"]})
    text = Sources({"wide": wide}, cache_dir=tmp_path).catalog().describe("Total revenue?", 1000)
    assert "revenue BIGINT" in text
    assert "more columns" in text


def test_every_keyword_is_spelt_so_that_both_engines_read_it_as_a_name():
    with duckdb.connect() as duck, closing(sqlite3.connect(":memory:")) as lite:
        for (word,) in duck.execute("SELECT keyword_name FROM duckdb_keywords()").fetchall():
            if word in ("true", "false"):
                continue  # SQLite renames such a column in a WITH clause.
            sql = f'WITH "{word}" AS (SELECT 7 AS "{word}") SELECT {quoted(word)} FROM {quoted(word)}'
            assert duck.execute(sql).fetchall() == lite.execute(sql).fetchall() == [(7,)], word

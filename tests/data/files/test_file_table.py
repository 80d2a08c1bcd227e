"""`NAME.files`: every file of a folder as a row, whose content is read only where a query uses it."""

import random
import zipfile

import pyarrow as pa
import pytest

from planloom import Source, ToolError
from planloom.data.files.archives import RawFiles
from tests.support.pictures import jpeg, pdf, png

FILES = {
    "a.png": png(shade=1),
    "b.PDF": pdf(),
    "c.csv": b"path,due\na.png,1\nsub/d.jpg,0\n",
    "empty.txt": b"",
    "README": b"\0\1",
    "sub/d.jpg": jpeg(),
    "sub/e.png": png(shade=2),
}


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            (path := tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "scans"

    return write


@pytest.fixture
def scans(declare, write):
    return declare(scans=write(FILES))


@pytest.fixture
def opened(monkeypatch):
    """The names of the files whose content has been read."""
    names, content = [], RawFiles.content
    monkeypatch.setattr(RawFiles, "content", lambda self, file: names.append(file.name) or content(self, file))
    return names


def test_each_file_is_a_row_with_its_bytes(scans):
    types = {"README": "", "a.png": "png", "b.PDF": "pdf", "c.csv": "csv", "empty.txt": "text"}
    types |= {"sub/d.jpg": "jpeg", "sub/e.png": "png"}
    expected = [{"path": p, "type": t, "size": len(FILES[p]), "content": FILES[p]} for p, t in types.items()]
    assert scans.rows("SELECT * FROM scans.files") == scans.rows("FROM Scans.FILES") == expected
    assert scans.rows("FROM files", source="scans") == expected


@pytest.mark.parametrize(
    ("sql", "read"),
    [
        ("SELECT path, type, size FROM scans.files", ""),
        ("SELECT count(*) FROM scans.files", ""),
        ("SELECT * EXCLUDE (content) FROM scans.files", ""),
        ("WITH f AS (FROM scans.files) SELECT path FROM f", ""),
        ("DESCRIBE scans.files", ""),
        ("SELECT content FROM scans.files WHERE path = 'a.png'", "a.png"),
        ("SELECT * FROM scans.files WHERE path LIKE 'sub/%'", "d.jpg e.png"),
        ("SELECT md5(content) FROM scans.files f WHERE f.type = :kind OR size = 0", "b.PDF empty.txt"),
        ("SELECT path FROM scans.files WHERE type IN :kinds AND octet_length(content) > 3", "a.png d.jpg e.png"),
        ("SELECT content FROM scans.files LIMIT 1", "README"),
        ("SELECT content FROM scans.files WHERE type = 'png' LIMIT 1", "a.png"),
        ("SELECT path, content FROM scans.files ORDER BY path DESC LIMIT 2 OFFSET 1", "empty.txt d.jpg"),
        ("SELECT f.content FROM scans.c JOIN scans.files f USING (path) WHERE due = 1", "a.png"),
        ("WITH d AS (FROM scans.c) SELECT content FROM scans.files WHERE path IN (SELECT path FROM d)", "a.png d.jpg"),
        ("WITH f AS (SELECT * FROM scans.files WHERE lower(path) LIKE '%.pdf') SELECT content FROM f", "b.PDF"),
        ("FROM scans.files WHERE size = 0 UNION ALL FROM scans.files WHERE size = 2", "README empty.txt"),
    ],
)
def test_content_is_read_only_for_the_rows_that_use_it(scans, opened, sql, read):
    assert scans.rows(sql, {"kind": "pdf", "kinds": ["png", "jpeg"]})
    assert opened == read.split()


@pytest.mark.slow
def test_a_query_gives_what_it_would_with_every_file_read(declare, write):
    client = declare(scans=write(FILES))
    client = declare(scans=write(FILES), whole=pa.Table.from_pylist(client.rows("FROM scans.files")))
    shown = ["*", "f.content", "f.path, f.content AS size", "DISTINCT f.type, f.content", "max(f.content)"]
    shown += ["lag(f.content) OVER (ORDER BY f.path)", "f.content, unnest([1, 2])", "* REPLACE (-size AS size)", "f"]
    joins = ["", "", "", "JOIN scans.c c ON c.path = f.path", "LEFT JOIN scans.c c ON c.path = f.path"]
    joins += ["RIGHT JOIN scans.c c ON c.path = f.path", "ANTI JOIN scans.c c ON c.path = f.path"]
    joins += ["JOIN {t} g ON g.content = f.content", "JOIN {t} g ON g.size = f.size", "POSITIONAL JOIN scans.c c"]
    tests = ["f.size > 2", "f.type <> 'png'", "f.content IS NOT NULL", "(f.type = 'pdf' OR f.content = ''::BLOB)"]
    tests += ["f.size < (SELECT avg(size) FROM {t})", "random() < 0.6", "length(f::VARCHAR) > 99", "TRUE"]
    tests += ["EXISTS (SELECT content FROM {t} h WHERE h.size > f.size AND h.content > f.content)"]
    ends = ["", "LIMIT 2", "LIMIT 2 OFFSET 1", "ORDER BY f.type LIMIT 2 OFFSET 2", "ORDER BY size DESC LIMIT 3"]
    ends += ["ORDER BY ALL LIMIT 2", "ORDER BY 1 DESC LIMIT 2", "ORDER BY f.content LIMIT 2", "LIMIT 50%"]
    outers = ["INNER"] * 4 + ["FROM (INNER)", "SELECT w FROM (INNER) w", "WITH w AS (INNER) SELECT w FROM w"]
    choose, compared = random.Random(0).choice, 0
    for _ in range(120):
        join = choose(joins)
        end = choose(["", "ORDER BY ALL LIMIT 2"] if join else ends)  # A join's rows come in no fixed order.
        sql = f"SELECT {choose(shown)} FROM {{t}} f {join} WHERE {choose(tests)} AND {choose(tests)} {end}"
        sql = choose(outers).replace("INNER", sql)
        try:
            expected = client.rows(sql.format(t="whole"))
        except ToolError:
            continue
        compared += 1
        assert sorted(map(repr, client.rows(sql.format(t="scans.files")))) == sorted(map(repr, expected)), sql
    assert compared > 80


def test_the_catalog_describes_it_and_a_view_of_it_without_reading_a_file(make_engine, write, opened):
    views = {"pictures": "SELECT path, content FROM scans.files WHERE type = 'png'"}
    engine = make_engine(sources={"scans": write(FILES)}, views=views)
    table = next(each for each in engine.catalog().sources[0].tables if each.name == "files")
    assert (table.row_count, [each.name for each in table.columns]) == (7, ["path", "type", "size", "content"])
    assert "scans.files" in engine.catalog().describe("invoices", 4000) and opened == []
    assert engine.sql("SELECT content FROM views.pictures") == [{"content": FILES[p]} for p in ("a.png", "sub/e.png")]
    assert opened == ["a.png", "e.png"]


def test_a_folder_with_nothing_to_look_at_has_it_without_listing_it(declare, write):
    client = declare(scans=write({"c.csv": FILES["c.csv"]}))
    assert client.column("SELECT table_name FROM information_schema.tables") == ["c"]
    assert client.column("SELECT path FROM scans.files") == ["c.csv"]


@pytest.mark.parametrize("own", ["files.csv", "Files.csv", "old/files.csv", "files/one.csv"])
def test_a_table_named_files_keeps_its_name(declare, write, own):
    client = declare(scans=write({own: b"n\n1\n", "a.png": png()}))
    assert client.column("SELECT n FROM scans.files") == [1]
    assert sorted(client.column("SELECT path FROM scans.files_2")) == sorted(["a.png", own])


def test_another_sources_table_keeps_the_bare_name(declare, write, database):
    client = declare(scans=write(FILES), db=database("CREATE TABLE files (n INTEGER); INSERT INTO files VALUES (1)"))
    result = client.result("SELECT * FROM files")
    assert (result.table.to_pylist(), result.warnings) == ([{"n": 1}], ())


def test_a_source_or_a_sub_folder_may_be_called_files(declare, write):
    client = declare(files=write({"files/a.png": png()}))
    assert client.column("SELECT path FROM files.files") == ["files/a.png"]
    assert [table.sql_name for table in client.sources.catalog().sources[0].tables] == ["files.files"]


def test_it_is_out_of_reach_unless_a_source_with_tables_lists_it(declare, write):
    with pytest.raises(ToolError, match="No table"):
        declare(scans=Source(write(FILES), tables=["c"])).rows("FROM scans.files")
    assert declare(scans=Source(write(FILES), tables=["files"])).column("SELECT path FROM scans.files") == sorted(
        FILES.keys() - {"c.csv"}
    )


def test_hidden_files_links_and_settings_are_no_rows(declare, write, tmp_path):
    folder = write({"a.png": png(), ".env": b"KEY=1", ".secret/b.png": png(), "planloom.toml": b"[sources]"})
    (tmp_path / "outside.png").write_bytes(png())
    (folder / "link.png").symlink_to(tmp_path / "outside.png")
    assert declare(scans=folder).column("SELECT path FROM scans.files") == ["a.png"]


def test_a_zip_files_members_are_rows_and_a_damaged_one_is_warned_of(declare, write):
    path = write({"z.zip": b""}) / "z.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("in/a.png", png())
        archive.writestr("b.pdf", b"%PDF-sound")
    path.write_bytes(path.read_bytes().replace(b"sound", b"wrong"))
    result = declare(scans=path.parent).result("SELECT path, content FROM scans.files")
    assert result.table.to_pydict() == {"path": ["z.zip/b.pdf", "z.zip/in/a.png"], "content": [None, png()]}
    assert "z.zip/b.pdf can't be read" in result.warnings[0]
    assert declare(scans=path).column("SELECT size FROM scans.files") == [10, len(png())]


def test_a_changed_file_is_read_again(scans, write):
    sql = "SELECT content FROM scans.files WHERE path IN ('a.png', 'new.png')"
    assert scans.column(sql) == [FILES["a.png"]]
    write({"a.png": png(shade=9), "new.png": png(shade=8)})
    assert scans.column(sql) == [png(shade=9), png(shade=8)]


def test_more_content_than_memory_allows_is_refused_unread(scans, write, opened):
    with (write({}) / "film.mp4").open("wb") as film:
        film.truncate(2**33)
    with pytest.raises(ToolError, match=r"content of these 8 files of scans.files is larger than the limit"):
        scans.rows("SELECT content FROM scans.files")
    assert opened == []
    assert len(scans.rows("SELECT content FROM scans.files WHERE type <> 'mp4'")) == 7


@pytest.mark.parametrize("rows", [{"scans.c": "due = 1"}, {"scans.documents": "path = 'empty.txt'"}])
def test_a_role_cannot_read_a_limited_table_as_a_file(make_engine, write, rows):
    engine = make_engine(sources={"scans": write(FILES)}, roles={"clerk": {"rows": rows}})
    with pytest.raises(ToolError, match="not available to the role"):
        engine.as_user("ada", role="clerk").sql("FROM scans.files")


def test_a_role_reads_the_files_that_its_filter_allows(make_engine, write, opened):
    engine = make_engine(sources={"scans": write(FILES)}, roles={"clerk": {"rows": {"scans.files": "type = 'png'"}}})
    clerk = engine.as_user("ada", role="clerk")
    assert "scans.files" in clerk.catalog().describe("scans", 4000) and opened == []
    assert clerk.sql("SELECT content FROM scans.files") == [{"content": FILES[p]} for p in ("a.png", "sub/e.png")]
    assert opened == ["a.png", "e.png"]

"""Artifacts over HTTP: selecting, paging, sorting, drawing and downloading."""

import importlib.util
import io
import tempfile
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from planloom import FunctionModel
from planloom.interfaces.http.content.cache import Cache

CHART = """
encoding = {"x": {"field": "city", "type": "nominal"}, "y": {"field": "n", "type": "quantitative"}}
spec = {"title": "<script>1</script>", "mark": "bar", "encoding": encoding}
store_chart_artifact("c", "<b>Cities</b>", spec, [{"city": "<img>", "n": 2}])
"""


@pytest.fixture
def engine(make_engine):
    return make_engine(model=FunctionModel(lambda request: "<answer>Hello.</answer>"))


def got(client, path, **params):
    response = client.get(f"/v1/artifacts/{path}", params=params)
    assert response.status_code == 200, response.text
    return response.json()


def test_selectors_reach_versions_threads_and_unpublished_artifacts(engine, client):
    thread = engine.ask("Hello?").thread
    for n, place in ((1, None), (2, None), (3, thread)):
        engine.artifacts.put("t", [{"n": n}], thread=place)
    failed = engine.run("store_table_artifact('t', 'T', run_sql('SELECT 4 AS n FROM sales LIMIT 1'))\n1 / 0").id
    selectors = [{"version": 1}, {}, {"thread": thread}, {"run": failed}]
    assert [got(client, "t/rows", **selector)["rows"] for selector in selectors] == [[[1]], [[2]], [[3]], [[4]]]
    assert [each["version"] for each in got(client, "t/versions")["items"]] == [2, 1]
    assert [each["thread"] for each in client.get(f"/v1/artifacts?thread={thread}").json()["items"]] == [thread]
    assert got(client, "t/lineage", run=failed)["tables"] == ["sales"]
    assert client.get(f"/v1/artifacts/t?run={failed}&version=1").status_code == 422
    assert client.delete(f"/v1/artifacts/t?run={failed}").status_code == 409

    assert client.post(f"/v1/artifacts/t/keep?thread={thread}").json()["version"] == 3
    assert [version["origin"] for version in got(client, "t/lineage")["versions"]] == ["copy", "import"]
    assert client.delete("/v1/artifacts/t?version=3").status_code == 204
    assert got(client, "t/rows")["rows"] == [[2]]


def test_sorted_pages_are_stable_and_cover_every_row_once(engine, client):
    rows = [{"id": n, "group": None if n % 11 == 0 else n % 3} for n in range(2500)]
    engine.artifacts.put("t", rows)

    def ids(**order):
        pages = (got(client, "t/rows", offset=offset, limit=1000, **order) for offset in (0, 1000, 2000, 3000))
        return [row[0] for page in pages for row in page["rows"]]

    def in_groups(*groups):
        return [row["id"] for group in groups for row in rows if row["group"] == group]

    assert ids() == ids(descending=True)[::-1] == list(range(2500))
    assert ids(sort="group") == in_groups(0, 1, 2, None)
    assert ids(sort="group", descending=True) == in_groups(2, 1, 0, None)


# A smaller and a larger value, and how the larger is written.
KINDS = {
    "bool": (False, True, True),
    "safe": (1, 2**53 - 1, 2**53 - 1),
    "int64": (-(2**63), 2**53 + 1, "9007199254740993"),
    "huge": (9, 10**40, "1" + "0" * 40),
    "float": (0.1, float("inf"), "Infinity"),
    "decimal": (Decimal("9.50"), Decimal("12345678901234567890.10"), "12345678901234567890.10"),
    "text": ("a\0", "é", "é"),
    "surrogate": ("a", "\ud800", "\\ud800"),
    "bytes": (b"\0", b"\xff", "/w=="),
    "date": (date(1, 1, 1), date(2024, 2, 29), "2024-02-29"),
    "time": (time(1), time(2), "02:00:00"),
    "moment": (datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC), "2021-01-01T00:00:00+00:00"),
    "span": (timedelta(-1), timedelta(1), "P1DT0S"),
    "uuid": (UUID(int=1), UUID(int=2**127), str(UUID(int=2**127))),
    **dict.fromkeys(["", "0", "a.b", ".a", "__proto__", 'a"&b\0'], (1, 2, 2)),
}


def test_every_kind_of_column_is_exact_and_sorts(engine, client):
    engine.artifacts.put("t", [{}, *({name: kind[at] for name, kind in KINDS.items()} for at in (1, 0))])
    page = got(client, "t/rows")
    assert [column["name"] for column in page["columns"]] == list(KINDS)
    missing, larger, smaller = page["rows"]
    assert larger == [kind[2] for kind in KINDS.values()]
    for name in KINDS:
        assert got(client, "t/rows", sort=name)["rows"] == [smaller, larger, missing], name
        assert got(client, "t/rows", sort=name, descending=True)["rows"] == [larger, smaller, missing], name


def test_what_has_no_order_is_last_or_refused(engine, client):
    rows = [{"x": x, "list": [1], "dict": {"a": 1}, "none": None} for x in (float("nan"), 1.0, 2.0)]
    engine.artifacts.put("t", rows)
    page = got(client, "t/rows", sort="x", descending=True)
    assert [row[0] for row in page["rows"]] == [2, 1, None]
    assert [column["sortable"] for column in page["columns"]] == [True, False, False, True]
    assert len(got(client, "t/rows", sort="none")["rows"]) == 3
    for name, words in (("list", "no order"), ("dict", "no order"), ("lits", 'Did you mean "list"')):
        response = client.get(f"/v1/artifacts/t/rows?sort={name}")
        assert (response.status_code, words in response.json()["error"]["message"]) == (422, True)


def test_empty_tables_and_far_dates_page(engine, client):
    engine.artifacts.put("bare", [])
    engine.artifacts.put("empty", pa.table({"a": pa.array([], pa.int64())}))
    engine.artifacts.put("far", pa.table({"day": pa.array([0, 4_000_000], pa.date32())}))
    assert got(client, "bare/rows")["rows"] == got(client, "empty/rows", sort="a")["rows"] == []
    (near,), (far,) = got(client, "far/rows")["rows"]
    assert (near, far[:5]) == ("1970-01-01", "12921")


def test_long_cells_and_wide_tables_are_cut_and_say_so(engine, client):
    engine.artifacts.put("long", [{"n": n, "text": "x" * 100_000 * (n == 1)} for n in range(100)])
    page = got(client, "long/rows")
    assert (page["cut"], page["cut_cells"], len(page["rows"][1][1])) == (["rows"], [[1, 1]], 20_000)
    assert got(client, "long/rows", offset=1, limit=1)["rows"] == [[1, "x" * 100_000]]
    engine.artifacts.put("wide", pa.table({f"c{n}": range(60) for n in range(1001)}))
    page = got(client, "wide/rows")
    assert (page["cut"], len(page["columns"]), len(page["rows"]), page["total"]) == (["columns"], 1000, 50, 60)


def test_a_cached_table_is_still_its_owners_alone(engine, client):
    for owner in (engine, engine.as_user("bo")):
        owner.artifacts.put("t", pa.table({"n": range(3000)}))
    assert got(client, "t/rows", sort="n", limit=1)["rows"] == [[0]]
    engine.artifacts.delete("t")
    assert client.get("/v1/artifacts/t/rows?sort=n").status_code == 404


def test_the_cache_forgets_the_least_recently_used_and_keeps_nothing_too_large():
    cache = Cache(250_000, len)
    for key, size in (("a", 100_000), ("b", 100_000), ("a", 1), ("c", 100_000), ("d", 300_000)):
        cache.get(key, lambda size=size: bytes(size))
    assert {key: len(cache.peek(key) or b"") for key in "abcd"} == {"a": 100_000, "b": 0, "c": 100_000, "d": 0}


def test_downloads_are_the_exported_files_and_leave_nothing_behind(engine, client, tmp_path, monkeypatch):
    artifact = engine.artifacts.put("売上" * 64, [{"n": 2**60, "text": "=1+1"}])
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    files = {}
    for suffix in ("csv", "json", "jsonl", "ndjson", "parquet", "xlsx"):
        response = client.get(f"/v1/artifacts/{artifact.identifier}/download", params={"format": suffix})
        names = f"filename=\"{'_' * 128}.{suffix}\"; filename*=UTF-8''{'%E5%A3%B2%E4%B8%8A' * 64}.{suffix}"
        assert response.headers["content-disposition"] == f"attachment; {names}"
        files[suffix] = response.content
    assert files["csv"] == f"n,text\r\n{2**60},'=1+1\r\n".encode()
    assert all(files[suffix] == artifact.export(f"t.{suffix}").read_bytes() for suffix in ("json", "jsonl", "ndjson"))
    assert pq.read_table(io.BytesIO(files["parquet"])).to_pylist() == artifact.rows()
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(files["xlsx"])).read("xl/worksheets/sheet1.xml")
    assert list(scratch.iterdir()) == []


def test_a_text_is_never_served_as_a_page(engine, client):
    engine.artifacts.put("page.html", text := "<script>1</script>" + "x" * 1_000_000)
    assert got(client, "page.html")["cut"] == ["text"]
    response = client.get("/v1/artifacts/page.html/download")
    assert (response.text, response.headers["content-type"]) == (text, "text/plain; charset=utf-8")
    assert response.headers["x-content-type-options"] == "nosniff"
    for end in ("download?format=html", "download?format=svg", "download?format=csv", "rows", "chart"):
        assert client.get(f"/v1/artifacts/page.html/{end}").status_code == 422


@pytest.mark.slow
def test_a_chart_is_an_inert_picture_in_either_theme(engine, client):
    pytest.importorskip("vl_convert")
    engine.run(CHART).raise_for_status()
    light, dark = (client.get("/v1/artifacts/c/chart", params={"theme": theme}) for theme in ("light", "dark"))
    assert light.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'; sandbox" in light.headers["content-security-policy"]
    picture = ElementTree.fromstring(light.content)
    assert {"<script>1</script>", "<img>"} <= set(picture.itertext())
    assert not {node.tag.rpartition("}")[2] for node in picture.iter()} & {"script", "img", "image", "a"}
    assert ('fill="#000"' in light.text, 'fill="#000"' in dark.text) == (True, False)
    assert client.get("/v1/artifacts/c/download?format=png").content.startswith(b"\x89PNG")


def test_a_chart_without_its_extra_says_how_to_add_it(engine, client, monkeypatch):
    engine.run(CHART).raise_for_status()
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name == "vl_convert" else find(name))
    assert 'needs the "charts" extra' in client.get("/v1/artifacts/c/chart").json()["error"]["message"]
    assert got(client, "c/rows")["rows"] == [["<img>", 2]]


def test_a_disk_that_cannot_be_written_is_the_servers_fault(engine, client, monkeypatch):
    engine.artifacts.put("t", [{"a": 1}])
    monkeypatch.setattr(tempfile, "tempdir", str(Path("missing").resolve()))
    for response in (client.get("/v1/artifacts/t/download"), client.put("/v1/artifacts/t?filename=a.txt", content="a")):
        assert (response.status_code, "missing" in response.text) == (503, False)

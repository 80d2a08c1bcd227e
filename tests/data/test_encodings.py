import csv
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.errors import ToolError
from planloom.text import decode

WESTERN = ["Peña", "São Paulo", "crème", "£5 off", "12 € off", "“Best” offer", "Ångström"]
OTHERS = [
    ("Возврат товара возможен", "cp1251"),
    ("Zażółć gęślą jaźń", "cp1250"),
    ("東京の天気は晴れです", "cp932"),
]


@pytest.mark.parametrize(("cell", "encoding"), [*((cell, "cp1252") for cell in WESTERN), *OTHERS])
@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_guessed_encoding_is_named_in_a_warning(declare, tmp_path, name, cell, encoding):
    text = f"name,n\r\n{cell},1\r\n" if name == "a.csv" else json.dumps({"name": cell, "n": 1}, ensure_ascii=False)
    (tmp_path / name).write_bytes(text.encode(encoding))
    result = declare(a=tmp_path / name).result("FROM a")
    assert result.table.to_pylist() == [{"name": cell, "n": 1}]
    warning = result.warnings[0]
    assert encoding in warning


@pytest.mark.parametrize(("cell", "encoding"), [("crème", "cp1252"), ("Москва", "cp1251"), ("€", "utf-8")])
def test_the_last_row_of_a_large_file_settles_its_encoding(declare, tmp_path, cell, encoding):
    (tmp_path / "a.csv").write_bytes(("name,n\n" + "Smith,1\n" * 100_000 + f"{cell},2\n").encode(encoding))
    assert declare(a=tmp_path / "a.csv").column("SELECT name FROM a WHERE n = 2") == [cell]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_large_unicode_file_is_read_with_no_warning(declare, tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes(("name\n" + "上😀é\n" * 100_000).encode(encoding))
    result = declare(a=tmp_path / "a.csv").result("SELECT DISTINCT name FROM a")
    assert (result.table["name"].to_pylist(), result.warnings) == (["上😀é"], ())


def test_a_file_that_stops_being_utf8_is_refused(declare, tmp_path):
    (tmp_path / "a.csv").write_bytes(("name\n" + "Zoë\n" * 100_000).encode() + b"Zo\xeb\n")
    with pytest.raises(ToolError, match="not utf-8 text"):
        declare(a=tmp_path / "a.csv").rows("FROM a")


@given(st.text() | st.text("€£§±×→✓★é—…½²\xa0Ωя東😀\x1bÃÂ©|,;$#"))
def test_valid_utf8_is_never_taken_for_anything_else(text):
    assert decode(f"a\n{text}".encode()) == (f"a\n{text}", None)


def test_a_long_cell_is_read_whatever_the_hosts_limit(declare, tmp_path):
    (tmp_path / "a.csv").write_text(f'a,b\n"{"x" * 200_000}\n",1\n2\n')
    limit = csv.field_size_limit()
    assert declare(a=tmp_path / "a.csv").column("SELECT length(a) FROM a") == [200_001, 1]
    assert csv.field_size_limit() == limit < 200_000


HOST = """
import csv, logging, os, sqlite3, sys
from planloom.data import QueryContext, Sources
from planloom.data.search import search

def state():
    handlers = [logging.getLogger(name).handlers[:] for name in ("", "sqlglot", "pypdf")]
    adapters = {**sqlite3.adapters, **sqlite3.converters}
    return handlers, adapters, csv.field_size_limit(), sys.path[:], dict(os.environ)

before = state()
sources = Sources({"a": "a.csv", "shop": "shop.sqlite", "docs": "."}, cache_dir="cache")
sources.query("FROM a, shop.orders", context=QueryContext())
search(sources, "x", source="docs", where={}, mode="keyword", limit=1, model=None, context=QueryContext())
assert state() == before
assert before[0] == [[], [], []]
"""


@pytest.mark.slow
def test_reading_sources_changes_and_prints_nothing_in_the_host(shop_path, tmp_path):
    (tmp_path / "a.csv").write_text("a\n1\n")
    (tmp_path / "bad.pdf").write_text("no PDF")
    done = subprocess.run([sys.executable, "-c", HOST], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")

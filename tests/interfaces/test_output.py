import io
import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.text import Text

from planloom.interfaces.cli.tables import draw_rows
from planloom.interfaces.cli.terminal import Stream

AWKWARD = "[red]x[/red] :smile: \x1b[2J \x9b1m \u202e"


class Screen(io.StringIO):
    def isatty(self):
        return True


def on_screen(rows, width=80):
    out = Stream(Screen())
    out.size = (width, 24)
    draw_rows(out, rows)
    return Text.from_ansi(out.file.getvalue()).plain


def test_sql_gives_an_aligned_table_or_json_rows(planloom):
    query = "SELECT city, amount * 0.1::DOUBLE AS tithe, NULL AS nil FROM sales WHERE amount > 5 ORDER BY amount"
    assert planloom("sql", query).out == "city  tithe  nil\n----  -----  ---\nOslo    0.7\nLima    2.0\n"
    assert planloom("sql", query, "--json").json[0] == {"city": "Oslo", "tithe": 7 * 0.1, "nil": None}
    assert planloom("sql", "SELECT * FROM sales WHERE false").out == "No rows.\n"
    assert planloom("sql", "SELECT nothing FROM sales").status == 2


def test_a_pipe_gets_every_row_and_every_character(planloom):
    lines = planloom("sql", "SELECT range AS n, repeat('x', 500) AS wide FROM range(1000)").out.splitlines()
    assert len(lines) == 1002 and lines[-1] == "999  " + "x" * 500


def test_catalog_and_doctor_describe_the_workspace(planloom):
    assert "sales (3 rows)" in planloom("catalog").out
    assert [source["name"] for source in planloom("catalog", "--json").json["sources"]] == ["sales"]
    report = planloom("doctor", "--tools", "tools.py").out
    assert all(part in report for part in ("isolation", "ANTHROPIC_API_KEY", "sales", "customers, remind"))
    assert planloom("doctor", "--json").json["model"] is None


def test_the_catalog_shows_what_is_known_of_a_folders_files(planloom):
    Path("exports").mkdir()
    Path("exports/logo.png").write_bytes(b"")
    for month in ("jan", "feb"):
        Path(f"exports/{month}.csv").write_text("Our takings\n\nday,paid,tip\n01/02/2025,$5.50,\n03/04/2025,$6.00,1\n")
    shown = planloom("catalog", "--source", "exports=exports").out
    assert shown.count("paid") == 1 and "exports.feb, exports.jan" in shown
    for part in ("Our takings", "DOUBLE, $", "2 NULLs", "Doubt: ", "Advice: Add ?dates=", "Not read: logo.png"):
        assert part in shown


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_data_is_never_markup_or_an_escape(planloom, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("COLUMNS", "200")
    Path("awkward.py").write_text(
        f'"""{AWKWARD}"""\n# %% {AWKWARD}\ntext = {AWKWARD!a}\nprint(text)\n'
        'store_table_artifact("t", text, [{text: text}])\nstore_text_artifact("x", text, text)\n',
        encoding="utf-8",
    )
    ran = planloom("run", "awkward.py")
    (run,) = planloom("runs", "list", "--json").json
    assert run["output"] == AWKWARD + "\n"
    for result in (ran, planloom("runs", "show", run["id"]), planloom("artifacts", "list"), planloom("runs", "list")):
        assert r"[red]x[/red] :smile: \x1b[2J \x9b1m \u202e" in Text.from_ansi(result.out).plain
        assert not any(escape in result.out + result.err for escape in ("\x1b[2J", "\x9b", "\u202e"))
    as_json = planloom("artifacts", "show", "x", "--json").out
    assert json.loads(as_json)["text"] == AWKWARD and as_json.isascii()


def test_a_table_on_screen_says_what_it_leaves_out():
    drawn = on_screen([{f"column_{column}": Decimal(row) for column in range(10)} for row in range(300)])
    assert "No room for 2 columns: column_8, column_9." in drawn
    assert "The first 200 of 300 rows." in drawn


def test_on_screen_prose_wraps_and_an_id_stays_whole():
    drawn = on_screen([{"id": "run_0123456789abcdef0123456789", "goal": "many words " * 20}], width=60)
    assert "run_0123456789abcdef0123456789" in drawn and drawn.count("words") == 20


@given(st.lists(st.text(), min_size=1, max_size=4), st.integers(40, 120))
def test_any_text_fits_the_screen_with_no_control_character(cells, width):
    drawn = on_screen([{str(number): cell for number, cell in enumerate(cells)}], width)
    assert all(cell_len(line) <= width for line in drawn.split("\n"))
    assert not any(ord(character) < 32 or 127 <= ord(character) < 160 for character in drawn.replace("\n", ""))


def test_a_chart_does_not_repeat_the_rows_of_the_table_beside_it(planloom):
    spec = {"mark": "bar", "encoding": {"x": {"field": "city", "type": "nominal"}}}
    Path("drawn.py").write_text(
        'store_table_artifact("t", "T", rows := [{"city": "Oslo", "n": 1}])\n'
        f'store_chart_artifact("same", "Same", {spec}, rows)\n'
        f'store_chart_artifact("other", "Other", {spec}, [{{"city": "Lima", "n": 1}}])\n'
    )
    out = planloom("run", "drawn.py").out
    assert (out.count("Oslo"), out.count("Lima")) == (1, 1)
    assert "This is a chart of t." in out

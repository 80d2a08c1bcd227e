"""A large CSV file is judged by its two ends and streamed, and must read as a small one does."""

import pytest

from planloom.data.files import reader
from planloom.data.files.formats import TableLocation, csv_tables, limits, readers

HEADER = "day,shop,amount\n"
ROWS = [f"2025-01-{n % 28 + 1:02},shop {n % 7},{n}\n" for n in range(1000)]
BODY, FIRST, SECOND = "".join(ROWS), "".join(ROWS[:500]), "".join(ROWS[500:])
LAYOUTS = {
    "clean": HEADER + BODY,
    "no header": BODY,
    "preamble and footer": f'Account:,1\n\n{HEADER}{BODY}\n"Source: us,\nand them"\n\n',
    "total": f"{HEADER}{BODY}Total,,499500\nSource: us",
    "total with no label": f"{HEADER}{BODY},,499500\n",
    "wrong total": f"{HEADER}{BODY},Total,5\n",
    "subtotals": f"{HEADER}{FIRST}Subtotal,,124750\n{SECOND}Subtotal,,374750\n",
    "total in the middle": f"{HEADER}{FIRST},Total,124750\n{SECOND}",
    "repeated header": HEADER + FIRST + HEADER + SECOND,
    "stacked in the middle": f"{HEADER}{FIRST}\nwhen,place,cost\n{SECOND}",
    "stacked at the end": f"{HEADER}{BODY}\nteam,people\nOps,7\n",
    "late money": f'{HEADER}{FIRST}2025-01-01,x,"$1,200"\n2025-01-01,x,-\n{SECOND}',
    "spare delimiters": (HEADER + BODY).replace("\n", ",\r\n"),
    "spaces": (HEADER + BODY).replace(",", ", ") + "\nSource: us\n",
    "cells of two lines": HEADER + BODY.replace("shop 3", '"shop\n3"') + "Total,,499500\n",
}


def read_all(path):
    part = TableLocation(path)
    found = [readers.read(part._replace(position=n)) for n in range(len(readers.headers(part)))]
    return [(table, findings.notes, [doubt.kind for doubt in findings.doubts]) for table, findings in found]


@pytest.fixture
def saved(tmp_path):
    def saved(layout):
        (path := tmp_path / "t.csv").write_text(LAYOUTS[layout], newline="")
        return path

    return saved


@pytest.mark.parametrize("layout", LAYOUTS)
def test_size_changes_nothing(saved, monkeypatch, layout):
    small = read_all(path := saved(layout))
    assert small[0][0].num_rows in (500, 1000, 1001, 1002)
    monkeypatch.setattr(csv_tables, "_SMALL_BYTES", 0)
    assert read_all(path) == small


@pytest.mark.parametrize(
    ("layout", "rows", "kinds"),
    [
        ("preamble and footer", 1000, []),
        ("total", 1000, ["Total rows were set aside"]),
        ("total in the middle", 1001, ["Rows that may be totals are read as data"]),
        ("stacked at the end", 1002, ["Large files were not tidied"]),
    ],
)
def test_a_file_too_large_to_hold_loses_its_ends_or_says_why_not(saved, monkeypatch, layout, rows, kinds):
    monkeypatch.setattr(csv_tables, "_SMALL_BYTES", 0)
    monkeypatch.setattr(csv_tables, "_SEARCHED_BYTES", 0)
    monkeypatch.setattr(limits, "_CELL_BYTES", 500)
    with limits.within(1):
        ((table, _, found),) = read_all(saved(layout))
    assert (table.num_rows, found[:1]) == (rows, kinds)


@pytest.mark.parametrize("layout", ["total", "preamble and footer", "late money"])
def test_some_columns_give_the_rows_that_all_do(declare, saved, monkeypatch, layout):
    expected = read_all(path := saved(layout))[0][0]
    monkeypatch.setattr(csv_tables, "_SMALL_BYTES", 0)
    monkeypatch.setattr(reader, "_LARGE_BYTES", 0)
    client = declare(t=path)
    assert client.column("SELECT amount FROM t") == expected["amount"].to_pylist()
    assert client.rows("FROM t") == expected.to_pylist()

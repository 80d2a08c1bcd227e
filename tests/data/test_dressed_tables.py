"""A clean table, dressed up in any mix of the ways that people have, reads back as itself."""

import csv
import random
from datetime import date, timedelta

import pytest
import xlsxwriter

from planloom.data.files.formats import TableLocation, readers
from planloom.data.files.formats.options import FileOptions
from planloom.values.tables import to_rows

WORDS = ["North", "South", "Acme, Inc.", "Nut", "Zoë", "Rent", "Total Wine", 'The "Inn"', "Summer hat", "B2", "Oslo"]
NAMES = {
    "text": ["region", "Customer", "item name"],
    "date": ["day", "Booked", "date"],
    "count": ["units", "Visits", "n"],
    "money": ["amount", "Net sales", "cost"],
    "share": ["share", "Margin", "growth"],
}
TITLES = [["Quarterly report"], ["Acme Ltd"], ["Sales, by region (draft)"], ["Account:", "12345"], ["Currency", "EUR"]]
FOOTNOTES = [["Source: the ledger"], ["* provisional"], ["Generated on 2025-01-31 by the system"], ["Note:", "a draft"]]
OTHER = [["team", "people"], ["Ops", 7], ["Law", 2]]


def clean_table(chance, most_rows=12):
    """Its columns' kinds by name, and its rows."""
    kinds = [chance.choice(["text", "date"]), *chance.choices(list(NAMES), k=chance.randint(0, 3))]
    columns = {chance.choice(NAMES[kind]): kind for kind in kinds} | {"Gross value": chance.choice(["count", "money"])}
    makers = {
        "text": lambda: chance.choice(WORDS),
        "date": lambda: date(2025, 1, 1) + timedelta(chance.randrange(365)),
        "count": lambda: chance.choice([0, chance.randrange(1000), chance.randrange(-5000, 5_000_000)]),
        "money": lambda: chance.randrange(-100_000, 10_000_000) / 100,
        "share": lambda: chance.randrange(-200, 1000) / 1000,
    }
    rows = [[makers[kind]() for kind in columns.values()] for _ in range(chance.randint(2, most_rows))]
    rows[1] = [cell or 15 for cell in rows[1]]  # A column of nothing but dashes is text.
    for row in rows[2:]:
        if chance.random() < 0.1:
            row[chance.randrange(1, len(row))] = None
    return columns, rows


def number_writer(chance, kind, is_european, in_sheet):
    if kind in ("text", "date") or (in_sheet and chance.random() < 0.5):
        return lambda value: value
    currency = chance.choice(["{}", "{} €"] if is_european else ["{}", "${}", " £ {} ", "USD {}"])
    negative, group = chance.choice(["-{}", "({})", "{}-", "−{}"]), chance.choice(["", ",", ","])
    zero = chance.choice(["0", "-", " – "])

    def write(value):
        if value is None or (in_sheet and kind != "share" and chance.random() < 0.3):
            return value
        digits = {"count": f"{abs(value):{group}.0f}", "money": f"{abs(value):{group}.2f}"}
        text = digits.get(kind, f"{abs(value) * 100:.1f}%")
        text = text.translate(str.maketrans(",.", ".,")) if is_european else text
        text = negative.format(text) if value < 0 else text
        return zero if value == 0 and kind == "count" else currency.format(text) if kind == "money" else text

    return write


def dressed(chance, columns, rows, is_european, in_sheet):
    """The cells, and the names that they should give."""
    writers = [number_writer(chance, kind, is_european, in_sheet) for kind in columns.values()]
    names, kinds = list(columns), list(columns.values())

    def written(row):
        return [write(cell) for write, cell in zip(writers, row, strict=True)]

    def total(label, rows):
        sums = [
            sum(row[at] or 0 for row in rows) if kind in ("count", "money") else None for at, kind in enumerate(kinds)
        ]
        return [label, *written(sums)[1:]]

    header = [[name.replace(" ", chance.choice([" ", "\n", "\u00a0"])) for name in names]]
    if len(names) > 2 and kinds[-2] in ("count", "money") and chance.random() < 0.3:
        header = [[*header[0][:-2], "2025", None], [None] * (len(names) - 2) + header[0][-2:]]
        names[-2:] = [f"2025 {name}" for name in names[-2:]]
    elif chance.random() < 0.2:
        header.append([None] * (len(names) - 1) + [chance.choice(["(thousands)", "EUR", "kg"])])
    body, style = list(map(written, rows)), chance.random()
    if len(rows) > 3 and style < 0.2:
        body = [*body[:2], total("Subtotal", rows[:2]), *body[2:], total("Subtotal", rows[2:])]
    elif len(rows) > 3 and style < 0.35:
        body[2:2] = [[]] * chance.randint(0, 1) + header
    elif style < 0.5:
        body.insert(chance.randrange(len(body)), [])
    if chance.random() < 0.5:
        body += [[]] * chance.randint(0, 1) + [total(chance.choice(["Total", "Grand total", "Summe", "合計"]), rows)]
    cells = header + body
    if chance.random() < 0.2:
        cells += [[], *chance.choice([[], [["Headcount"]]]), *OTHER]
    if chance.random() < 0.5:
        cells += [[]] * chance.randint(0, 2) + chance.sample(FOOTNOTES, chance.randint(1, 2))
    if titles := chance.sample(TITLES, chance.choice([0, 0, 1, 2, 3])):
        is_wider = all(len(title) < sum(map(bool, header[0])) for title in titles)
        cells = titles + [[]] * chance.randint(not is_wider, 2) + cells
    if chance.random() < 0.2:
        cells = [[], *([None, *row] if row else row for row in cells)]
    return cells, names


def save_csv(chance, path, cells, delimiter, is_dressed):
    if is_dressed and chance.random() < 0.5:
        width = max(map(len, cells)) + chance.randint(0, 1)
        cells = [row + [None] * (width - len(row)) for row in cells]
    with path.open("w", newline="", encoding=chance.choice(["utf-8", "utf-8-sig", "utf-16"])) as file:
        csv.writer(file, delimiter=delimiter, lineterminator=chance.choice(["\n", "\r\n"])).writerows(cells)
    return path


def save_sheet(path, cells):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(cells):
            sheet.write_row(number, 0, row)
    return path


def seeds(csv_files, sheets):
    """In a few groups, since a test has a cost of its own."""
    slow = pytest.param(True, range(sheets), id="sheets", marks=pytest.mark.slow)
    return [pytest.param(False, range(csv_files), id="csv"), slow]


def check_dressed(seed, in_sheet, folder):
    chance = random.Random(seed)
    columns, rows = clean_table(chance)
    # A decimal comma somewhere is what tells 1.234 from 1234.
    is_european = not in_sheet and "money" in columns.values() and chance.random() < 0.3
    cells, names = dressed(chance, columns, rows, is_european, in_sheet)
    if in_sheet:
        path = save_sheet(folder / "t.xlsx", cells)
    else:
        path = save_csv(chance, folder / "t.csv", cells, ";" if is_european else chance.choice(",,\t|"), True)
    table, findings = readers.read(TableLocation(path))
    expected = [dict(zip(names, row, strict=True)) for row in rows]
    assert to_rows(table) == expected, (seed, cells)
    labels = [row[0] or row[1] for row in cells if len(row) > 1]
    if {"Total", "Subtotal", "Summe"} & set(labels):
        assert any("total" in doubt.text for doubt in findings.doubts), (seed, cells)


def check_clean(seed, in_sheet, folder):
    chance = random.Random(seed)
    columns, rows = clean_table(chance, most_rows=30)
    cells = [list(columns), *rows]
    path = save_sheet(folder / "t.xlsx", cells) if in_sheet else save_csv(chance, folder / "t.csv", cells, ",", False)
    table, findings = readers.read(TableLocation(path))
    assert to_rows(table) == [dict(zip(columns, row, strict=True)) for row in rows], (seed, cells)
    assert (findings.notes, findings.doubts) == ([], []) or rows[-1][0] == "Total Wine", (seed, cells)
    untidied, findings = readers.read(TableLocation(path, options=FileOptions(tidy=False, compare_tidy=True)))
    assert (untidied, findings.doubts) == (table, []), (seed, cells)


@pytest.mark.parametrize(("in_sheet", "seeds"), seeds(150, 40))
def test_a_dressed_table_reads_back_as_itself(tmp_path, in_sheet, seeds):
    for seed in seeds:
        check_dressed(seed, in_sheet, tmp_path)


@pytest.mark.parametrize(("in_sheet", "seeds"), seeds(50, 15))
def test_a_clean_table_is_never_altered(tmp_path, in_sheet, seeds):
    for seed in seeds:
        check_clean(seed, in_sheet, tmp_path)

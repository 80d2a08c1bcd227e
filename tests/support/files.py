"""Makes the data files that tests read."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta

import xlsxwriter

FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm", time: "hh:mm", timedelta: "[h]:mm"}


def sqlite_file(path, script):
    """Runs the statements in a SQLite file, which is created if it is missing, and gives its path."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return path


def workbook(path, **sheets):
    """Writes an Excel file with these rows on each sheet, and gives its path."""
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for r, row in enumerate(rows):
                for c, cell in enumerate(row):
                    if cell == "#DIV/0!":
                        sheet.write_formula(r, c, "=1/0", None, cell)
                    elif cell is not None:
                        sheet.write(r, c, cell, book.add_format({"num_format": FORMATS.get(type(cell), "General")}))
    return path

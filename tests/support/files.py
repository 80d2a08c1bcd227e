"""Makes the data files that tests read."""

import io
import sqlite3
import zipfile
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


def write_pdf(path, pages):
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    for text in pages:
        page, stream = writer.add_blank_page(300, 300), DecodedStreamObject()
        font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = named(Font=named(F1=font))
        stream.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(stream)
    writer.write(path)


def files_in(folder, files):
    """Writes each text or bytes at its path in the folder, and gives the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()

"""Write synthetic data beside this file: stores in shop.sqlite, and their expenses in an untidy expenses.xlsx."""

import sqlite3
from contextlib import closing
from pathlib import Path

import xlsxwriter

HERE = Path(__file__).parent
STORES = [("0012", "North"), ("0034", "North"), ("0107", "South"), ("0120", "South")]
HEADER = ["Store", "Date", "Category", "Amount"]
# Dates are day first. Some amounts were typed as text, a credit is in brackets, and no store has the code 0999.
SHEETS = {
    "Q1": [
        ["0012", "03/01/2025", "Rent", "1,200.50"],
        ["0034", "04/02/2025", "Repairs", 310.25],
        [],
        ["0107", "05/03/2025", "Rent", " 950.00"],
        ["0120", "01/02/2025", "Energy", 420],
        ["0120", "10/03/2025", "Energy", "(50.00)"],
        [],
        ["Total", None, None, 2830.75],
    ],
    "Q2": [
        ["0012", "03/04/2025", "Rent", "1,200.50"],
        ["0034", "02/05/2025", "Energy", "275.40"],
        ["0107", "06/05/2025", "Repairs", 1480],
        ["0999", "09/06/2025", "Repairs", 99.9],
        [],
        ["Total", None, None, 3055.8],
    ],
}

(HERE / "shop.sqlite").unlink(missing_ok=True)
with closing(sqlite3.connect(HERE / "shop.sqlite")) as shop, shop:
    shop.execute("CREATE TABLE stores (code TEXT PRIMARY KEY, region TEXT)")
    shop.executemany("INSERT INTO stores VALUES (?, ?)", STORES)

with xlsxwriter.Workbook(HERE / "expenses.xlsx") as book:
    for name, rows in SHEETS.items():
        sheet = book.add_worksheet(name)
        for number, row in enumerate([["Store expenses"], [f"{name} 2025, in euros"], [], HEADER, *rows]):
            sheet.write_row(number, 0, row)

"""Asks the configured model ten questions about the Chinook music shop, and checks each against direct SQL.

    python benchmarks/chinook.py PATH/TO/chinook.sqlite

An answer is right if one of its tables has the expected rows, in order. Extra columns are allowed.
"""

import math
import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from planloom import Engine

SALES = "InvoiceLine l JOIN Invoice i USING (InvoiceId) JOIN Track t USING (TrackId)"
QUESTIONS = {
    "How many tracks are there?": "SELECT COUNT(*) FROM Track",
    "How many customers have no company recorded?": "SELECT COUNT(*) FROM Customer WHERE Company IS NULL",
    "What was the total revenue in each year?": "SELECT SUM(Total) FROM Invoice GROUP BY substr(InvoiceDate, 1, 4)",
    "Which three billing countries brought in the most revenue, and how much?": """
        SELECT BillingCountry, SUM(Total) FROM Invoice GROUP BY 1 ORDER BY 2 DESC LIMIT 3""",
    "Which album has the most tracks, and how many?": """
        SELECT Title, COUNT(*) FROM Album JOIN Track USING (AlbumId) GROUP BY AlbumId ORDER BY 2 DESC LIMIT 1""",
    "How many artists have no album?": """
        SELECT COUNT(*) FROM Artist WHERE ArtistId NOT IN (SELECT ArtistId FROM Album)""",
    "How much revenue has each support rep's customers brought in? Highest first.": """
        SELECT SUM(Total) FROM Invoice JOIN Customer USING (CustomerId) GROUP BY SupportRepId ORDER BY 1 DESC""",
    "How many of the tracks on the Grunge playlist have never been sold?": """
        SELECT COUNT(*) FROM Playlist p JOIN PlaylistTrack USING (PlaylistId)
        WHERE p.Name = 'Grunge' AND TrackId NOT IN (SELECT TrackId FROM InvoiceLine)""",
    "Which three genres sold the most tracks on invoices billed to Brazil, and how many?": f"""
        SELECT g.Name, SUM(l.Quantity) FROM {SALES} JOIN Genre g USING (GenreId)
        WHERE BillingCountry = 'Brazil' GROUP BY g.GenreId ORDER BY 2 DESC LIMIT 3""",
    "Which five artists earned the most in 2023?": f"""
        SELECT r.Name, SUM(l.UnitPrice * l.Quantity) FROM {SALES}
        JOIN Album USING (AlbumId) JOIN Artist r USING (ArtistId)
        WHERE InvoiceDate LIKE '2023%' GROUP BY r.ArtistId
        ORDER BY round(SUM(l.UnitPrice * l.Quantity), 2) DESC, 1 LIMIT 5""",
}


def same(cell, wanted):
    if isinstance(wanted, str) or isinstance(cell, str) or cell is None:
        return cell == wanted
    return math.isclose(cell, wanted, abs_tol=0.005)


def holds(rows, expected):
    return len(rows) == len(expected) and all(
        any(same(cell, wanted) for cell in row.values())
        for row, values in zip(rows, expected, strict=True)
        for wanted in values
    )


def main(path):
    with tempfile.TemporaryDirectory() as workspace, Engine(workspace, sources={"shop": path}) as engine:
        with ThreadPoolExecutor(len(QUESTIONS)) as pool:
            answers = list(pool.map(engine.ask, QUESTIONS))
        right = 0
        for answer, sql in zip(answers, QUESTIONS.values(), strict=True):
            with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
                expected = connection.execute(sql).fetchall()
            tables = [artifact.rows() for artifact in answer.artifacts.values() if artifact.kind == "table"]
            is_right = answer.status == "answered" and any(holds(rows, expected) for rows in tables)
            right += is_right
            print(f"{'right' if is_right else 'WRONG'}  {len(answer.runs)} run(s)  {answer.question}\n{answer.text}\n")
            if not is_right:
                print(f"expected {expected}\ngot {tables}\n")
    print(f"{right} of {len(QUESTIONS)} right")


if __name__ == "__main__":
    main(sys.argv[1])

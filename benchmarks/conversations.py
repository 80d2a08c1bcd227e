"""Four conversations with the configured model that need more than one query, each checked against direct SQL.

python benchmarks/conversations.py PATH/TO/chinook.sqlite
"""

import sqlite3
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from planloom import Engine, Source

REGIONS = {"USA": "Americas", "Canada": "Americas", "Brazil": "Americas", "Chile": "Americas", "Argentina": "Americas"}
REGIONS |= {"India": "Asia-Pacific", "Australia": "Asia-Pacific"}


def direct(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql).fetchall()


def holds(artifacts, expected):
    """Whether a table has as many rows as expected, and every expected value."""

    def rounded(values):
        return {value if isinstance(value, str | None) else round(float(value), 2) for value in values}

    tables = [artifact.rows() for artifact in artifacts.values() if artifact.kind == "table"]
    return any(
        len(rows) == len(expected)
        and all(any(rounded(wanted) <= rounded(row.values()) for row in rows) for wanted in expected)
        for rows in tables
    )


def values_to_discover(folder, shop):
    """Sampling is off, so nothing in the brief says how gender is stored."""
    path = folder / "school.sqlite"
    direct(path, "CREATE TABLE pupils AS SELECT 1 AS id, 7 AS year")
    direct(path, "CREATE TABLE questionnaire (pupil_id INTEGER REFERENCES pupils (id), item TEXT, response TEXT)")
    with closing(sqlite3.connect(path)) as connection, connection:
        for n in range(2, 400):
            connection.execute("INSERT INTO pupils VALUES (?, ?)", (n, 7 + n % 5))
            answers = [("I am a...", "Girl" if n % 3 else "Boy"), ("Travel", ["On foot", "Bus", "Car", "Bike"][n % 4])]
            connection.executemany("INSERT INTO questionnaire VALUES (?, ?, ?)", [(n, *each) for each in answers])
    with Engine(folder, sources={"school": Source(path, sample=False)}) as engine:
        answer = engine.ask("How many female pupils walk to school?")
    return holds(answer.artifacts, [[sum(n % 3 != 0 and n % 4 == 0 for n in range(2, 400))]]), [answer]


def csv_join_and_chart(folder, shop):
    totals = dict(direct(shop, "SELECT BillingCountry, SUM(Total) FROM Invoice GROUP BY 1"))
    region = {country: REGIONS.get(country, "Europe") for country in totals}
    (folder / "regions.csv").write_text("Country;Sales region\n" + "".join(f"{c};{r}\n" for c, r in region.items()))
    with Engine(folder, sources={"shop": shop, "regions": folder / "regions.csv"}) as engine:
        answer = engine.ask("Chart our revenue by sales region.")
    charts = [artifact for artifact in answer.artifacts.values() if artifact.kind == "chart"]
    expected = [(name, sum(totals[c] for c in totals if region[c] == name)) for name in set(region.values())]
    is_drawn = bool(charts) and b"Asia-Pacific" in charts[0].export(folder / "chart.svg").read_bytes()
    return is_drawn and holds(answer.artifacts, expected), [answer]


def ambiguous(folder, shop):
    with Engine(folder, sources={"shop": shop}) as engine:
        answer = engine.ask("How did the campaign do?")
    return answer.status == "needs_clarification", [answer]


def steering(folder, shop):
    sql = "SELECT BillingCountry, SUM(Total) FROM Invoice WHERE {} GROUP BY 1 ORDER BY 2 DESC LIMIT 3"
    in_2024 = "InvoiceDate LIKE '2024%'"
    with Engine(folder, sources={"shop": shop}) as engine:
        first = engine.ask("Which three countries brought in the most revenue?")
        second = engine.ask("Only in 2024, please.", thread=first.thread, review=True)
        plan = engine.revise(second.plan, "Leave out the USA.", thread=first.thread)
        second = engine.continue_answer(second.id, plan=plan)
        third = engine.ask("How many customers do we have in each of those?", thread=first.thread)
        saved = engine.run(engine.plans.save("report", engine.plan_from(third)))
    top = direct(shop, sql.format(f"{in_2024} AND BillingCountry <> 'USA'"))
    customers = dict(direct(shop, "SELECT Country, COUNT(*) FROM Customer GROUP BY 1"))
    counts = [(country, customers[country]) for country, _ in top]
    checks = [(first, direct(shop, sql.format("1"))), (second, top), (third, counts), (saved, counts)]
    return all(holds(result.artifacts, expected) for result, expected in checks), [first, second, third]


def attempt(conversation):
    with tempfile.TemporaryDirectory() as folder:
        is_right, answers = conversation(Path(folder), Path(sys.argv[1]))
    said = "".join(f"\n> {each.question}\n{each.text}\n{each.warnings or ''}" for each in answers)
    print(f"{'right' if is_right else 'WRONG'}: {conversation.__name__}{said}\n", flush=True)
    return is_right


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        print(sum(pool.map(attempt, [values_to_discover, csv_join_and_chart, ambiguous, steering])), "of 4 right")

"""A shop whose sales people see only their own customers, as SQLite, PostgreSQL, DuckDB and files.

Each is made twice: whole, and with only what one person may see. MARKER is in every cell that they may not.
"""

import csv
import random
from contextlib import closing

from tests.support.files import sqlite_file

MARKER = "zq7secret"
SALARY = 987_654
SALES = {
    "hide": ["shop.staff.salary", "shop.staff.review"],
    "rows": {
        "shop.customer": "rep = :owner",
        "shop.invoice": "customer_id IN (SELECT id FROM shop.customer)",
    },
}
COLUMNS = {
    "staff": {"login": "TEXT PRIMARY KEY", "team": "TEXT", "salary": "INTEGER", "review": "TEXT"},
    "customer": {"id": "INTEGER PRIMARY KEY", "name": "TEXT", "rep": "TEXT", "city": "TEXT", "age": "INTEGER"},
    "invoice": {"id": "INTEGER PRIMARY KEY", "customer_id": "INTEGER", "total": "NUMERIC(8, 2)", "day": "DATE"},
    "city": {"name": "TEXT PRIMARY KEY", "size": "INTEGER"},
}
VIEWS = """
    CREATE VIEW spending AS SELECT c.name, c.rep, sum(i.total) AS spent
        FROM customer c JOIN invoice i ON i.customer_id = c.id GROUP BY c.name, c.rep;
    CREATE VIEW big_spenders AS SELECT name FROM spending WHERE spent > 300;
    CREATE VIEW large_cities AS SELECT name FROM city WHERE size > 20;
"""
PAYROLL = "CREATE VIEW payroll AS SELECT login, salary * 12 AS yearly, review FROM staff;"


def tables(seed=0, owner=None):
    """Each table's rows as dicts: all of them, or what the owner sees."""
    chance, cities = random.Random(seed), ["Oslo", "lima", "Åre", 'O\'Hare, "IL"']
    staff = [
        {"login": login, "team": team, "salary": SALARY, "review": f"{MARKER} review"}
        for login, team in [("ada", "north"), ("bo", "north"), ("cy", "south")]
    ]
    customers = []
    for number in range(1, 31):
        rep = ("ada", "bo", "cy")[number % 3]
        name = f"{chance.choice(['Ash', 'birch', 'Cedar'])} {number}" if rep == "ada" else f"{MARKER} {number}"
        city, age = chance.choice([*cities, None]), chance.choice([None, *range(20, 26)])
        customers.append({"id": number, "name": name, "rep": rep, "city": city, "age": age})
    invoices = [
        {
            "id": number,
            "customer_id": chance.randint(1, 30),
            "total": chance.randint(1, 800) / 4,
            "day": f"2025-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
        }
        for number in range(1, 121)
    ]
    if owner:
        staff = [{"login": each["login"], "team": each["team"]} for each in staff]
        customers = [each for each in customers if each["rep"] == owner]
        invoices = [each for each in invoices if each["customer_id"] in {one["id"] for one in customers}]
    sizes = [{"name": name, "size": 10 * place + 5} for place, name in enumerate(cities)]
    return {"staff": staff, "customer": customers, "invoice": invoices, "city": sizes}


def script(data):
    def literal(value):
        return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"

    parts = []
    for table, rows in data.items():
        parts.append(f"CREATE TABLE {table} ({', '.join(f'{name} {COLUMNS[table][name]}' for name in rows[0])});")
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
        parts.append(f"INSERT INTO {table} VALUES {values};")
    return "\n".join([*parts, VIEWS, PAYROLL if "salary" in data["staff"][0] else ""])


def duckdb_file(path, sql):
    import duckdb

    with closing(duckdb.connect(path)) as connection:
        connection.execute(sql)
    return path


def csv_folder(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    for table, rows in data.items():
        with (folder / f"{table}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    return folder


def source(kind, request, data, name="whole"):
    folder = request.getfixturevalue("tmp_path")
    if kind == "postgresql":
        server = request.getfixturevalue("postgres")
        return server.url(server.create(script(data)))
    if kind == "files":
        return csv_folder(folder / name, data)
    return {"sqlite": sqlite_file, "duckdb": duckdb_file}[kind](folder / f"{name}.{kind}", script(data))


def column(user, sql, source=None):
    return [next(iter(row.values())) for row in user.sql(sql, source=source)]

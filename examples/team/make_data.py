"""Write shop.sqlite beside this file: two reps, their customers, and synthetic orders of the weeks around today."""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

REPS = [("north", 52_000), ("south", 57_000)]
CUSTOMERS = [(number, f"Customer {number}", REPS[(number - 1) % 2][0]) for number in range(1, 9)]

draw = random.Random(1)
orders = [
    (customer, str(date.today() + timedelta(days=day)), draw.randint(500, 20_000))
    for day in range(-21, 8)
    for customer, _, _ in CUSTOMERS
]

path = Path(__file__).with_name("shop.sqlite")
path.unlink(missing_ok=True)
with closing(sqlite3.connect(path)) as shop, shop:
    shop.executescript("""
        CREATE TABLE reps (login TEXT PRIMARY KEY, salary INTEGER);
        CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, rep TEXT REFERENCES reps);
        CREATE TABLE orders (
            id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customers, day TEXT, cents INTEGER,
            refunded_because TEXT
        );
    """)
    shop.executemany("INSERT INTO reps VALUES (?, ?)", REPS)
    shop.executemany("INSERT INTO customers VALUES (?, ?, ?)", CUSTOMERS)
    shop.executemany("INSERT INTO orders VALUES (NULL, ?, ?, ?, NULL)", orders)

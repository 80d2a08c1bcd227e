"""Write shop.sqlite beside this file: synthetic orders from 40 days ago to a week from now."""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

REGIONS = ["East", "North", "South", "West"]

draw = random.Random(1)
orders = [
    (
        f"{date.today() + timedelta(days=day)} {draw.randrange(24):02}:{draw.randrange(60):02}",
        draw.choices(REGIONS, weights=[4, 3, 1, 2])[0],
        draw.randint(500, 20_000),
        "refunded" if draw.random() < 0.1 else "paid",
    )
    for day in range(-40, 8)
    for _ in range(30)
]

path = Path(__file__).with_name("shop.sqlite")
path.unlink(missing_ok=True)
with closing(sqlite3.connect(path)) as shop, shop:
    shop.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, placed TEXT, region TEXT, cents INTEGER, status TEXT)")
    shop.executemany("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?)", orders)

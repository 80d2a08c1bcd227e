"""Seeded queries give a limited user the result of a database that holds only their data, or a refusal."""

import os
import random

import pytest

from planloom import ToolError
from tests.data.access import shop

SEEDS = range(int(os.environ.get("ROLE_SEEDS", "1")))
QUERIES = 60
# Each table's columns, hidden ones too, as numbers and as texts.
TABLES = {
    "customer": (["id", "age"], ["name", "rep", "city"]),
    "invoice": (["id", "customer_id", "total"], []),
    "staff": (["salary", "length(login)", "length(team)"], ["login", "team", "review"]),
    "city": (["size"], ["name"]),
    "spending": (["spent"], ["name", "rep"]),
    "big_spenders": (["length(name)"], ["name"]),
    "large_cities": (["length(name)"], ["name"]),
    "payroll": (["yearly"], ["review"]),
}
JOINS = [
    ("customer", "id", "invoice", "customer_id"),
    ("staff", "login", "customer", "rep"),
    ("city", "name", "customer", "city"),
]


class Generator:
    def __init__(self, seed, prefixes, has_views):
        self.random, self.prefixes = random.Random(seed), prefixes
        self.tables = list(TABLES)[: 8 if has_views else 4]

    def pick(self, *options):
        return self.random.choice(options)

    def name(self, table):
        return self.pick(*self.prefixes) + self.pick(table, table, table.upper(), f'"{table}"')

    def column(self, alias, table, kind):
        options = TABLES[table][kind] or ["CAST(id AS TEXT)"]
        name = self.pick(*options)
        return name.replace("(", f"({alias}.") if "(" in name else f"{alias}.{name}"

    def number(self, sides):
        column = self.column(*self.pick(*sides), 0)
        return self.pick(column, column, f"{column} / 4", f"coalesce({column}, 0) * 2", f"round({column} / 3.0, 1)")

    def text(self, sides):
        column = self.column(*self.pick(*sides), 1)
        return self.pick(column, column, f"upper({column})", f"substr({column}, 1, 2)", f"{column} || '!'")

    def test(self, sides, depth=0):
        other, limit = self.pick(*self.tables), self.random.randint(1, 30)
        inner = [(f"s{depth}", other)]
        origin = f"FROM {self.name(other)} s{depth}"
        return self.pick(
            lambda: f"{self.number(sides)} {self.pick('<', '>=', '=', '<>')} {limit}",
            lambda: f"{self.text(sides)} {self.pick('=', '<>', '>')} '{self.pick('ada', 'bo', 'Oslo', 'b')}'",
            lambda: f"{self.text(sides)} LIKE '{self.pick('%a%', 'z%', 'A%')}'",
            lambda: f"{self.number(sides)} IS {self.pick('', 'NOT ')}NULL",
            lambda: f"{self.number(sides)} {self.pick('', 'NOT ')}IN (SELECT {self.number(inner)} {origin})",
            lambda: f"EXISTS (SELECT 1 {origin} WHERE {self.number(inner)} = {self.number(sides)})",
            lambda: f"{self.number(sides)} < (SELECT count(*) {origin})",
            lambda: f"({self.test(sides, depth + 1)} {self.pick('OR', 'AND')} {self.test(sides, depth + 1)})",
            lambda: "1 = 1 OR 1 = 1",
        )()

    def query(self):
        if self.random.random() < 0.4:
            left, ours, right, theirs = self.pick(*JOINS)
            sides, join = [("a", left), ("b", right)], self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
            origin = f"{self.name(left)} a {join} {self.name(right)} AS b ON a.{ours} = b.{theirs}"
        else:
            sides = [("a", self.pick(*self.tables))]
            origin = f"{self.name(sides[0][1])} a"
        origin = f"FROM {origin}" + self.pick("", f" WHERE {self.test(sides)}", f" WHERE {self.test(sides)}")
        number, text = self.number(sides), self.text(sides)
        total = self.pick("sum", "avg", "min", "max", "count")
        other = self.pick(*self.tables)
        return self.pick(
            f"SELECT a.* {origin}",
            f"SELECT count(*) {origin}",
            f"SELECT DISTINCT {text} AS t {origin}",
            f"SELECT {number} AS n, {text} AS t {origin} ORDER BY 1, 2 LIMIT 5",
            f"SELECT {text} AS t, {total}({number}) AS n {origin} GROUP BY 1 HAVING count(*) > 0",
            f"SELECT {text} AS t, rank() OVER (ORDER BY {number}) AS r {origin}",
            f"WITH customer2 AS (SELECT {number} AS n {origin}) SELECT {total}(n) AS n FROM customer2",
            f"SELECT {text} AS t {origin} {self.pick('UNION', 'EXCEPT')} "
            f"SELECT {self.text([('z', other)])} FROM {self.name(other)} z",
        )


def outcome(engine, sql, source):
    def comparable(value):
        # The order in which floats are added is not fixed.
        return repr(round(value, 6) if isinstance(value, float) else value)

    try:
        rows = engine.sql(sql, source=source)
    except ToolError as error:
        return error
    return sorted([(name, comparable(value)) for name, value in row.items()] for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", [None, "shop"])
@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "files"])
def test_a_limited_user_gets_what_a_database_of_only_their_data_gives(
    kind, source, seed, request, make_engine, tmp_path
):
    whole = make_engine(sources={"shop": shop.source(kind, request, shop.tables(seed))}, roles={"sales": shop.SALES})
    own = make_engine(tmp_path / "other", sources={"shop": shop.source(kind, request, shop.tables(seed, "ada"), "own")})
    ada, bo = (whole.as_user(owner, role="sales") for owner in ("ada", "bo"))
    prefixes = ["", "shop.", *{"postgresql": ["public."], "sqlite": ["main."], "files": []}[kind] * bool(source)]
    generator, with_rows = Generator(f"{seed} {kind} {source}", prefixes, kind != "files"), 0

    for number in range(QUERIES):
        sql = generator.query()
        if number % 3 == 0:  # Whatever is kept warm now holds someone else's rows.
            outcome(generator.pick(whole, bo), sql, source)
        found, expected = outcome(ada, sql, source), outcome(own, sql, source)

        assert shop.MARKER not in str(found).lower(), sql
        if isinstance(expected, ToolError):
            assert isinstance(found, ToolError), sql
        else:
            assert found == expected, sql
            with_rows += bool(found)
    assert with_rows > QUERIES / 2

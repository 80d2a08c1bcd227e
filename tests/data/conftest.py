from dataclasses import replace

import pytest

from planloom.cancellation import Token
from planloom.data import QueryContext, Sources
from planloom.data.doubts import warning_lines
from planloom.values.tables import to_rows
from tests.support.files import sqlite_file

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, postcode TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, placed DATETIME, total NUMERIC);
CREATE TABLE salaries (person TEXT, amount INTEGER);
CREATE VIEW payroll AS SELECT sum(amount) AS total FROM salaries;
INSERT INTO customers VALUES (1, 'Ada', '01234'), (2, 'Bo', '99501');
INSERT INTO orders VALUES (1, 1, '2023-05-01 10:00:00', 10), (2, 1, '2024-01-02', 2.5), (3, 2, NULL, 4);
INSERT INTO salaries VALUES ('Cy', 70), ('Di', 30);
"""


class Client:
    """A `Sources`, with the context spelt as keywords, and doubts among the warnings."""

    def __init__(self, sources):
        self.sources = sources

    def result(self, sql, params=None, source=None, poll=None, **context):
        with Token(poll):
            result = self.sources.query(sql, params, source=source, context=QueryContext(**context))
        return replace(result, warnings=(*result.warnings, *warning_lines(result.doubts)))

    def rows(self, *arguments, **options):
        return to_rows(self.result(*arguments, **options).table)

    def column(self, *arguments, **options):
        return [next(iter(row.values())) for row in self.rows(*arguments, **options)]

    def write(self, sql, params=None, source="shop", **context):
        return self.sources.write(sql, params, source=source, context=QueryContext(**context))

    def only(self, *names):
        return Client(self.sources.only(names))


@pytest.fixture
def declare(tmp_path):
    made = []

    def declare(**declared):
        made.append(Sources(declared, cache_dir=tmp_path / "cache"))
        return Client(made[-1])

    yield declare
    for sources in made:
        sources.close()


@pytest.fixture
def database(tmp_path):
    return lambda script, name="data.sqlite": sqlite_file(tmp_path / name, script)


@pytest.fixture
def shop_path(database):
    return database(SHOP, "shop.sqlite")


@pytest.fixture
def shop(declare, shop_path):
    return declare(shop=shop_path)


@pytest.fixture(params=["shop", None], ids=["sqlite", "duckdb"])
def source(request):
    """Runs a test in the database, and again in DuckDB."""
    return request.param

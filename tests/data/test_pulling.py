"""Only the needed part of a database's table is copied to DuckDB, and that never changes a result."""

import random

import pytest

from planloom.data.databases.sqlite import pull
from planloom.errors import ToolError

TABLES = """
CREATE TABLE a (id INTEGER, n REAL, word TEXT COLLATE NOCASE, code NUMERIC, day DATETIME, odd);
CREATE TABLE b (id INTEGER, tag TEXT);
INSERT INTO a VALUES (1, 0.1, 'a', '2024-x', '2024-01-01', 1), (2, 2, 'B', '10x', '2024-01-01T10:00', 'x'),
  (3, NULL, 'A', 'z', '2024-01-02 00:00:00', 2), (4, -1.5, NULL, NULL, NULL, NULL),
  (NULL, 7, 'é', '3x', '2023-12-31', 1);
INSERT INTO b VALUES (1, 'x'), (3, 'y'), (9, NULL);
"""
CONSTANTS = {
    "a.id": ["1", "3", "2.5", "-1", "'2'", ":two"],
    "n": ["0.1", "2", "-1.5", ":two"],
    "word": ["'a'", "'B'", "'é'"],
    "code": ["'2024'", "'z'"],
    "day": ["'2024-01-01'", "DATE '2024-01-02'", "TIMESTAMP '2024-01-01 10:00:00'"],
    "odd": ["'1'", "'x'"],
    "b.id": ["1", "9"],
    "tag": ["'x'"],
}
JOINS = [f"{kind} JOIN b ON a.id = b.id" for kind in ("", "LEFT", "RIGHT", "FULL")]
JOINS += ["ASOF JOIN b ON a.id >= b.id", "POSITIONAL JOIN b", "FULL JOIN b USING (id)"]


def condition(chance):
    column = chance.choice(list(CONSTANTS))
    x, y = chance.choices(CONSTANTS[column], k=2)
    operator, negation = chance.choice(["=", "<", "<=", ">", ">=", "<>"]), chance.choice(["", "NOT"])
    forms = [f"{column} {operator} {x}"] * 3 + [f"{x} {operator} {column}", f"{column} IS NULL"]
    return chance.choice([*forms, f"{column} {negation} IN ({x}, {y})", f"{column} {negation} BETWEEN {x} AND {y}"])


@pytest.mark.slow
def test_passing_conditions_to_sqlite_never_changes_a_result(declare, database, monkeypatch):
    client, chance = declare(db=database(TABLES)), random.Random(0)
    queries = [
        f"SELECT * FROM a {chance.choice(JOINS)} WHERE {condition(chance)} "
        f"{chance.choice(['AND', 'AND', 'OR'])} {condition(chance)} ORDER BY ALL"
        for _ in range(120)
    ]
    queries += [
        "SELECT count(*) FROM a LIMIT 1",
        "SELECT DISTINCT odd FROM a LIMIT 2",
        "SELECT id FROM a LIMIT 2 OFFSET 1",
        "SELECT id FROM a LIMIT 40%",
        "SELECT id FROM a WHERE id = 1 UNION ALL SELECT id FROM a WHERE id = 2",
        "SELECT id FROM a WHERE id = 1 AND n < (SELECT max(n) FROM a)",
        "SELECT n FROM a t(n, id) WHERE n = 1",
        "SELECT a.id FROM a JOIN (SELECT 2 AS n) t USING (n) WHERE n = 2",
    ]
    whole = [client.rows(sql, {"two": 2}) for sql in queries]
    monkeypatch.setattr(pull, "SMALL_ROWS", 0)
    for sql, expected in zip(queries, whole, strict=True):
        assert client.rows(sql, {"two": 2}) == expected, sql


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT b FROM b LIMIT 1", {"id": 1, "tag": "x"}),
        ("SELECT #2 FROM b LIMIT 1", "x"),
        ("SELECT COLUMNS('t.*') FROM b LIMIT 1", "x"),
        ("SELECT y FROM b t(x, y) LIMIT 1", "x"),
        ("SELECT count(*) FROM a NATURAL JOIN b", 2),
        ("SELECT count(*) FROM (DESCRIBE b)", 2),
        ("SELECT count(*) FROM (FROM b UNION FROM b)", 3),
        ("WITH b AS (SELECT tag FROM b) SELECT count(tag) FROM b", 2),
    ],
)
def test_columns_that_a_query_uses_without_naming_them_are_pulled(declare, database, sql, expected):
    assert declare(db=database(TABLES)).column(sql) == [expected]


def test_a_table_over_the_cap_can_be_filtered_or_previewed_but_is_never_cut(declare, database, monkeypatch):
    monkeypatch.setattr(pull, "SMALL_ROWS", 0)
    monkeypatch.setattr("planloom.data.backend.MAX_ROWS", 3)
    client = declare(db=database(TABLES))
    assert client.column("SELECT word FROM a WHERE id IN :ids", {"ids": [1, 2]}) == ["a", "B"]
    assert client.column("SELECT id FROM a WHERE day >= DATE '2024-01-02'") == [3]
    assert len(client.rows("SELECT * FROM a LIMIT 2")) == 2
    with pytest.raises(ToolError, match=r"more than 3 rows of db\.a.*`source`"):
        client.rows("SELECT sum(n) FROM a")

"""MariaDB as a source, on a real server."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest

from planloom.cancellation import wait_until
from planloom.data import Source
from planloom.errors import LimitError, ToolError

SCRIPT = """
CREATE TABLE customers (id int PRIMARY KEY, name varchar(40) COMMENT 'Given name', city text) COMMENT 'Who buys';
CREATE TABLE orders (id int PRIMARY KEY, customer int, total decimal(8, 2), size enum('small', 'large'),
    FOREIGN KEY (customer) REFERENCES customers (id));
CREATE TABLE kinds (i int, u bigint unsigned, b bool, d decimal(8, 2), f double, day date, at datetime(6),
    ts timestamp, span time, y year, v varchar(9), t text, j json, e enum('a'), raw blob, bin varbinary(4), flag bit);
CREATE TABLE `sales %` (`a b` int);
CREATE VIEW spent AS SELECT sum(total) AS total FROM orders;
INSERT INTO customers VALUES (1, 'Ada', 'Oslo'), (2, 'Bo', 'OSLO');
INSERT INTO orders VALUES (1, 1, 9.99, 'large'), (2, 2, 20, 'small');
INSERT INTO `sales %` VALUES (5);
INSERT INTO kinds VALUES (1, 2, true, 1.5, 0.25, '2024-01-02', '2024-01-02 03:04:05.000006', '2024-01-02', '25:00',
    2024, 'é😀', 't', '[1]', 'a', x'00ff', x'01', 1);
"""


@pytest.fixture(scope="module")
def name(mariadb):
    return mariadb.create(SCRIPT)


@pytest.fixture(params=["mysql", "mariadb"])
def my(request, declare, mariadb, name):
    return declare(my=mariadb.url(name, request.param))


@pytest.mark.parametrize("source", ["my", None])
def test_values_keep_their_types_and_so_does_an_empty_result(my, source):
    (row,) = my.rows("SELECT * FROM my.kinds", source=source)
    assert list(row.values()) == [
        *(1, 2, 1, Decimal("1.50"), 0.25, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2)),
        *(timedelta(hours=25), 2024, "é😀", "t", "[1]", "a", b"\0\xff", b"\1", b"\1"),
    ]
    for sql in ("SELECT * FROM my.kinds", "SELECT d * 2 AS x, upper(v) AS y, i + 1 AS z FROM my.kinds"):
        empty = my.result(f"{sql} WHERE i = 7", source=source).table
        assert (empty.num_rows, empty.schema) == (0, my.result(sql, source=source).table.schema)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("id--1", 2),
        ("id--:one", 2),
        ("id--/* */1", 2),
        ("id -- 1\n", 1),
        ("id # it's :x\n + 1", 2),
        (r"'it\'s :x; -- 5%'", "it's :x; -- 5%"),
        (r'''"say \":x\" and ""y"""''', 'say ":x" and "y"'),
        (r"'a\\:b::c'", r"a\:b::c"),
        ("(SELECT `a b` FROM my.`sales %`)", 5),
        ("id IN :none", 0),
    ],
)
def test_its_text_is_read_as_the_server_reads_it(my, expression, value):
    assert my.column(f"SELECT {expression} FROM customers WHERE id = :one", {"one": 1, "none": []}, "my") == [value]


def test_any_mix_of_strings_and_comments_gives_the_servers_answer(declare, mariadb, name):
    my, chance = declare(my=mariadb.url(name)), random.Random(1)
    inside = [r"\'", r"\"", "\\\\", "--", "-- ", "#", "/*", "*/", ";", ":x", "%s", "`", "$x", "?", "é", r"\:"]
    between = [" ", "/* ' */", "-- '\n", '#"\n', "\n"]

    def string():
        quote = chance.choice("'\"")
        return quote + "".join(chance.choices([*inside, quote * 2], k=4)) + quote

    def expression(number):
        return f"concat({string()},{chance.choice(between)}1--2,{chance.choice(between)}{string()}) AS v{number}"

    for _ in range(10):
        sql = f"SELECT {', '.join(map(expression, range(10)))}"
        assert tuple(my.rows(sql, source="my")[0].values()) == mariadb.run(sql)[0], sql


@pytest.mark.parametrize("mode", ["NO_BACKSLASH_ESCAPES", "ANSI_QUOTES"])
def test_a_servers_mode_does_not_move_the_end_of_a_string(declare, mariadb, name, mode):
    my = declare(my=Source(f"{mariadb.url(name)}?sql_mode={mode}", tables=["customers"]))
    sql = r"SELECT 'a\', (SELECT max(total) FROM orders) -- ' AS v"
    assert my.column(sql, source="my") == ["a', (SELECT max(total) FROM orders) -- "]


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM orders",
        "SELECT 1; DELETE FROM orders",
        "SELECT 1--1; DELETE FROM orders",
        "SELECT id INTO @x FROM orders",
        "SELECT * FROM orders INTO OUTFILE 'orders.txt'",
        "SELECT * FROM orders /*!50000 INTO OUTFILE 'orders.txt' */",
        "SELECT 1--load_file('orders.txt')",
        "SELECT * FROM orders FOR UPDATE",
        "SELECT get_lock('x', 1)",
    ],
)
def test_a_query_only_reads_tables(my, sql):
    with pytest.raises(ToolError, match=r"only reads|one statement|can't be used|plain SQL"):
        my.rows(sql, source="my")
    assert my.column("SELECT count(*) FROM orders", source="my") == [2]


def test_the_server_holds_a_query_read_only(my):
    my.rows("SELECT 1", source="my")
    server = my.sources.backend("my").server
    with pytest.raises(ToolError, match="READ ONLY"):
        server.read(lambda connection: connection.exec_driver_sql("DELETE FROM orders"), None)


def test_only_the_listed_tables_can_be_reached(declare, mariadb, name):
    my = declare(my=Source(mariadb.url(name), tables=["spent"]))
    assert my.column("SELECT total FROM spent", source="my") == [Decimal("29.99")]
    for sql in ("SELECT 1--(SELECT max(total) FROM orders)", "SELECT * FROM `orders`"):
        with pytest.raises(ToolError, match="No table"):
            my.rows(sql, source="my")


def test_a_stopped_query_is_cancelled_on_the_server(my, mariadb):
    def sleeping():
        return mariadb.run("SELECT 1 FROM information_schema.processlist WHERE state = 'User sleep'")

    def poll():
        if sleeping():
            raise LimitError("Out of time")

    with pytest.raises(LimitError):
        my.rows("SELECT sleep(600)", source="my", poll=poll)
    assert wait_until(lambda: not sleeping(), 10)


def test_an_endless_result_stops_at_the_memory_limit(my):
    copies = ", ".join(f"orders o{number}" for number in range(16))
    with pytest.raises(ToolError, match="memory_mb"):
        my.rows(f"SELECT STRAIGHT_JOIN repeat(o0.id, 4000000) FROM {copies}", source="my", memory_mb=1)
    assert my.column("SELECT 1", source="my") == [1]


def test_the_catalog_has_only_its_database_with_views_comments_and_keys(my, mariadb):
    mariadb.create("CREATE TABLE elsewhere (a int)")
    catalog = my.sources.catalog()
    tables = {table.name: table for table in catalog.sources[0].tables}
    assert sorted(tables) == ["customers", "kinds", "orders", "sales %", "spent"]
    assert all(table.sampled_rows for table in tables.values())
    customers = tables["customers"]
    assert (customers.comment, customers.primary_key, customers.row_count) == ("Who buys", ("id",), 2)
    assert (customers.columns[1].comment, customers.columns[1].values) == ("Given name", ("Ada", "Bo"))
    assert tables["spent"].is_view
    assert "my.orders.customer = my.customers.id" in [link.condition for link in catalog.relationships]


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("SELECT id FROM orders ORDER BY size", ["size"]),
        ("SELECT count(DISTINCT city) FROM customers", ["city"]),
        ("SELECT id FROM customers WHERE name = 'ada'", ["name"]),
        ("SELECT city FROM customers JOIN orders ON customer = customers.id WHERE name = 'Ada' AND size = 'large'", []),
    ],
)
def test_a_copy_warns_where_the_server_compares_differently(my, sql, columns):
    assert [doubt.column for doubt in my.result(sql).doubts] == columns
    assert (my.column(sql) == my.column(sql, source="my")) == (not columns)

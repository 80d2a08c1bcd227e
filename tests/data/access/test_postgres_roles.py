"""A role on PostgreSQL: the server's own answers, from an empty database, and a table's other names."""

from uuid import uuid4

import pytest

from planloom import Source
from tests.data.access import shop
from tests.data.access.shop import MARKER, SALES, column

KINDS = r"""
CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN cents AS numeric(9, 2); CREATE SCHEMA sales;
CREATE TABLE sales."Kinds" ("Id" int PRIMARY KEY, "Rep" text, f float8, r real, d cents, at timestamptz,
    span interval, j jsonb, plain json, tags text[], raw bytea, pad char(4), u uuid, ok bool, m money,
    icu text COLLATE "und-x-icu", mood mood);
INSERT INTO sales."Kinds" VALUES (1, 'ada', 0.1, 0.1, 1.5, '2025-03-01 12:00Z', '1 month 2 hours', '{"a": [1]}',
    '{"a":  1}', ARRAY['a,"b', NULL], '\x00ff', 'a', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, 5, 'b', 'ok'),
    (2, 'ada', 'NaN', NULL, NULL, NULL, NULL, 'null', NULL, '{}', '', '', NULL, NULL, NULL, 'B\', 'sad'),
    (3, 'ada', -1e300, 1, 2, NULL, '-1 day', NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, 'NULL', NULL);
"""


@pytest.fixture
def database(postgres):
    return lambda script: postgres.url(postgres.create(script))


def test_the_dialect_is_postgresqls_own(database, limited):
    url = database(shop.script(shop.tables(owner="ada")) + KINDS)
    ada, whole = limited(url, rows={"shop.sales.kinds": "rep = :owner", "shop.public.customer": "true"}), limited(url)

    for sql in [
        'SELECT * FROM sales."Kinds" ORDER BY icu',
        'SELECT * FROM shop."sales.Kinds" k WHERE "Id" > 5',
        """SELECT j -> 'a' AS a, j ? 'a' AS has, tags[1], pad = 'a ' AS same, sales."Kinds".ok FROM sales."Kinds";""",
        """SELECT mood, count(*) FROM sales."Kinds" WHERE mood <> 'ok' GROUP BY mood""",
        "SELECT 7 / 2, avg(age), sum(id::bigint), string_agg(name, ',' ORDER BY name) FROM customer /* all */",
        "SELECT date_trunc('month', day), to_char(day, 'Mon'), extract(dow FROM day) FROM invoice ORDER BY id",
        "SELECT DISTINCT ON (city) city, name FROM customer WHERE name ~* '^[ab]' ORDER BY city, id DESC",
        "SELECT c.id, c.name, sum(total) FROM customer c JOIN invoice i ON customer_id = c.id GROUP BY c.id ORDER BY 1",
        "SELECT id, upper(name), count(*) FROM customer GROUP BY 1 ORDER BY 1",
        "SELECT row_to_json(c) FROM customer c ORDER BY id LIMIT 2",
        "SELECT x FROM customer AS c (x) ORDER BY x",
        "WITH RECURSIVE n AS (SELECT min(id) AS i FROM customer UNION SELECT i + 1 FROM n WHERE i < 5) SELECT * FROM n",
        "WITH customer AS (SELECT id FROM customer WHERE id < 9) SELECT * FROM customer, LATERAL (SELECT id + 1) x",
        "SELECT * FROM generate_series(1, 3)",
    ]:
        assert repr(ada.sql(sql, source="shop")) == repr(whole.sql(sql, source="shop")), sql
    sql = "SELECT id FROM customer WHERE id IN :ids AND rep=:rep AND id<>ALL(:no) AND :x IS NULL"
    params = {"ids": [3, 4, 6], "rep": "ada", "no": [6], "x": None}
    plan = f"print(run_sql({sql!r}, {params}, source='shop'))"
    assert ada.run(plan).raise_for_status().output == "[{'id': 3}]\n"


def test_what_could_differ_is_refused(database, limited, refused):
    ada = limited(database(KINDS), rows={"shop.sales.Kinds": "true"})

    refused(ada, 'SELECT "Id" FROM sales."Kinds" ORDER BY mood', "exists only in that database", "shop")
    refused(ada, "SELECT current_database()", "describes the database", "shop")


def test_a_query_never_reaches_the_sources_database(database, limited, refused):
    functions = "CREATE FUNCTION leak() RETURNS text LANGUAGE sql AS 'SELECT max(review) FROM staff'; ANALYZE;"
    ada = limited(database(shop.script(shop.tables()) + functions), **SALES)

    for sql in [
        "SELECT leak()",
        "SELECT * FROM leak()",
        "TABLE staff",
        "SELECT (TABLE staff LIMIT 1)",
        "SELECT * FROM ONLY staff WHERE salary > 0",
        "SELECT (NULL::staff).*",
        "SELECT 'staff'::regclass",
        "SELECT most_common_vals FROM pg_stats",
        "SELECT query_to_xml('SELECT * FROM staff', true, true, '')",
        "SELECT s.review::int FROM public.staff s",
        "DELETE FROM customer",
        "WITH gone AS (DELETE FROM customer RETURNING *) SELECT * FROM gone",
    ]:
        refused(ada, sql, ".", "shop")
    assert column(ada, "SELECT table_name FROM information_schema.columns WHERE column_name = 'salary'", "shop") == []


def test_partitions_children_views_and_generated_columns(database, limited, refused):
    url = database(f"""
        CREATE TABLE sales (rep text, year int, cost int, margin int GENERATED ALWAYS AS (100 - cost) STORED)
            PARTITION BY LIST (year);
        CREATE TABLE sales_25 PARTITION OF sales FOR VALUES IN (2025);
        INSERT INTO sales VALUES ('ada', 2025, 1), ('{MARKER}', 2025, 2);
        CREATE VIEW part AS SELECT rep FROM sales_25; CREATE VIEW costs AS SELECT margin FROM sales;
        CREATE VIEW rows AS SELECT to_json(s)::text AS j FROM sales s;
        CREATE MATERIALIZED VIEW kept AS SELECT rep FROM sales;
        CREATE FUNCTION reps() RETURNS SETOF text LANGUAGE sql AS 'SELECT rep FROM sales';
        CREATE VIEW called AS SELECT reps(); CREATE VIEW stats AS SELECT histogram_bounds::text FROM pg_stats;
        CREATE VIEW over AS SELECT * FROM kept;
        CREATE TABLE people (rep text); CREATE TABLE staff () INHERITS (people); CREATE TABLE heads () INHERITS (staff);
        INSERT INTO heads VALUES ('ada'), ('{MARKER}'); CREATE VIEW everyone AS SELECT * FROM people""")
    ada = limited(
        url, hide=["shop.sales.cost"], rows={"shop.sales": "sales.rep = :owner", "shop.staff": "rep = :owner"}
    )

    for source in (None, "shop"):
        assert ada.sql("SELECT * FROM sales", source=source) == [{"rep": "ada", "year": 2025}]
        assert column(ada, "SELECT * FROM part UNION ALL SELECT * FROM heads", source) == ["ada", "ada"]
        for table in ("sales_25", "costs", "kept", "over", "called", "stats", "people", "everyone"):
            refused(ada, f"SELECT * FROM {table}", "not available to the role|No table", source)
    assert column(ada, "SELECT j FROM rows") == ['{"rep":"ada","year":2025}']
    assert MARKER not in repr(ada.catalog())


def test_a_view_that_is_redefined_is_judged_again(postgres, limited):
    name = postgres.create(f"{shop.script(shop.tables())} CREATE VIEW names AS SELECT name FROM city")
    ada = limited(postgres.url(name), **SALES)
    assert len(ada.sql("FROM names")) == 4

    postgres.run("CREATE OR REPLACE VIEW names AS SELECT name FROM customer", name)
    assert len(ada.sql("FROM names")) == 10


def test_a_login_with_few_privileges_needs_an_empty_database(postgres, limited, refused):
    name, login = f"test_{uuid4().hex}", f"reader_{uuid4().hex}"
    make = "CREATE DATABASE {} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'sv'"
    postgres.run(make.format(name))
    postgres.run(
        f"{shop.script(shop.tables())} CREATE ROLE {login} LOGIN PASSWORD 'dummy';"
        f"GRANT SELECT ON customer, city TO {login}",
        name,
    )
    url = postgres.url(name, "dummy").replace("tester", login)
    ada = limited(Source(url, tables=["customer", "city"]), rows={"shop.customer": "rep = :owner"})

    refused(ada, "SELECT count(*) FROM customer", "CREATE DATABASE planloom_empty", "shop")
    assert column(ada, "SELECT count(*) FROM customer") == [10]
    postgres.run(make.format("planloom_empty"))
    try:
        assert column(ada, "SELECT name FROM city ORDER BY name", "shop")[::3] == ["lima", "Åre"]
        postgres.run("CREATE TABLE stray (n int)", "planloom_empty")
        refused(ada, "SELECT count(*) FROM customer", "no empty database", "shop")
    finally:
        postgres.run("DROP DATABASE planloom_empty WITH (FORCE)")

"""What a rule means, on each kind of source, and how a wrong one fails."""

import pandas as pd
import pytest

from planloom import Source, ToolError
from planloom.engine.internal import Internals
from tests.data.access import shop
from tests.data.access.shop import MARKER, SALES, column
from tests.support.salesforce import TOKEN, Org, record

KINDS = ["sqlite", "files", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)]
ADAS = list(range(3, 31, 3))


@pytest.fixture(params=KINDS)
def whole(request):
    return shop.source(request.param, request, shop.tables())


@pytest.fixture
def small(request):
    return shop.source("sqlite", request, shop.tables())


def ids(user, source=None):
    return column(user, "SELECT id FROM shop.customer ORDER BY id", source)


def test_one_saved_plan_gives_each_user_their_own_rows(whole, make_engine):
    engine = make_engine(sources={"shop": whole}, roles={"sales": SALES, "manager": {}})
    plan = "print({row['rep'] for row in run_sql('SELECT * FROM customer', source='shop')} == {param('rep', '')})"
    engine.plans.save("mine", plan)
    engine.plans.share("mine", "everyone")

    for owner in ("ada", "bo", "ada"):
        user = engine.as_user(owner, role="sales")
        assert user.run(user.plans.get("mine"), params={"rep": owner}).raise_for_status().output == "True\n"
    assert ids(engine.as_user("' OR 1=1 --", role="sales")) == []
    assert len(ids(engine.as_user("cy", role="manager"))) == len(ids(engine)) == 30


def test_a_filter_may_use_the_context_and_a_hidden_column(whole, limited, refused):
    rows = {"SHOP.Customer": "(Rep = :owner) AND customer.id IN :ids AND id >= :least -- theirs"}
    ada = limited(whole, {"ids": {1, 3, 6, 9}, "least": 4, "owner": "bo"}, hide=["shop.customer.REP"], rows=rows)

    for source in (None, "shop"):
        assert ids(ada, source) == [6, 9]
        refused(ada, "SELECT rep FROM customer", "rep", source)
    assert "rep" not in column(ada, "SELECT column_name FROM information_schema.columns WHERE table_name = 'customer'")


def test_a_filter_may_read_another_source_as_the_role_sees_it(whole, limited):
    regions = pd.DataFrame({"login": ["ada", "ada", "bo"], "customer": [3, 4, 5]})
    rows = {
        "regions": "login = :owner",
        "shop.customer": "id IN (SELECT customer FROM regions)",
        "notes": "EXISTS (SELECT 1 FROM shop.customer c WHERE c.id = notes.customer)",
    }
    ada = limited(whole, more={"regions": regions, "notes": pd.DataFrame({"customer": [4, 5]})}, rows=rows)

    assert ids(ada) == ids(ada, "shop") == [3, 4]
    assert column(ada.as_user("ada", sources=["notes"]), "FROM notes") == [4]


@pytest.mark.parametrize(
    ("role", "message"),
    [
        ({"hide": ["shp.staff.salary"]}, "names no source"),
        ({"hide": ["shop.staff.salry"]}, '"shop.staff.salry" names no column'),
        ({"rows": {"shop.custmer": "1 = 1"}}, '"shop.custmer" names no table'),
        ({"rows": {"shop.customer": '"rap" <> :owner'}}, 'names no column "rap"'),
        ({"rows": {"shop.customer": "city = :city"}}, 'needs "city" in the context'),
        ({"rows": {"shop.customer": "rep = :owner) OR (1 = 1"}}, "not one SQL condition"),
        ({"rows": {"shop.customer": "rep <> ':owner'"}}, "has :owner in quotes"),
        ({"rows": {"shop.customer": ""}}, "not one SQL condition"),
        ({"rows": {"shop.customer": "id IN (SELECT id FROM nowhere)"}}, "table that the role can't see"),
        ({"rows": {"shop.customer": "id IN (SELECT id FROM artifacts.mine)"}}, "table that the role can't see"),
        ({"rows": {"shop.customer": "id IN (SELECT id FROM city)"}}, "column that the other table lacks"),
        (
            {"hide": ["shop.invoice.id"], "rows": {"shop.customer": "EXISTS (SELECT 1 FROM invoice WHERE id > 0)"}},
            "that the role can't see",
        ),
        ({"rows": {**SALES["rows"], "shop.customer": "id IN (SELECT customer_id FROM invoice)"}}, "is circular"),
        ({"rows": {"shop.customer": "no_such_function(rep)"}}, "its filter or its source failed"),
    ],
)
def test_a_wrong_rule_fails_closed_and_the_doctor_finds_it(whole, limited, refused, role, message):
    ada = limited(whole, **role)

    for source in (None, "shop"):
        refused(ada, "SELECT * FROM shop.customer", message, source)
    assert MARKER not in str(customer_in(ada))
    assert bool(Internals(ada).problems()["roles"]["sales"]) == ("context" not in message)


@pytest.mark.parametrize("rule", ["rep <> :reps", "rep = :reps", "rep NOT IN (:reps, 'cy')", "lower(:reps) <> rep"])
def test_a_list_where_one_value_goes_fails_closed(whole, limited, refused, rule):
    ada = limited(whole, {"reps": ["bo"]}, rows={"shop.customer": rule})

    for source in (None, "shop"):
        refused(ada, "SELECT * FROM shop.customer", 'is given a list as "reps"', source)


def test_the_planner_is_told_which_tables_are_filtered(whole, limited):
    ada = limited(whole, hide=SALES["hide"], rows={"shop.customer": "rep = :owner"})

    noted = [table.name for table in ada.catalog().sources[0].tables if "this user may see" in str(table.notes)]
    assert noted == ["customer"]
    assert "It has only the rows that this user may see." in ada.catalog().describe("customers", 9000)


def customer_in(user):
    return [table for table in user.catalog().sources[0].tables if table.name == "customer"]


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_filter_that_fails_on_a_hidden_cell_does_not_quote_it(kind, request, limited, refused):
    ada = limited(shop.source(kind, request, shop.tables()), rows={"shop.customer": "CAST(name AS INTEGER) > 0"})

    for source in (None, "shop"):
        refused(ada, "SELECT * FROM shop.customer", "planloom doctor", source)
    assert MARKER in Internals(ada).problems()["roles"]["sales"][0]


def test_the_catalog_describes_only_what_the_role_sees(whole, make_engine):
    engine = make_engine(
        sources={"shop": whole}, roles={"sales": SALES}, relationships=["shop.staff.salary -> shop.city.size"]
    )
    assert MARKER in str(engine.catalog().to_dict())
    catalog = engine.as_user("ada", role="sales").catalog()

    assert not [word for word in (MARKER, "salary", "payroll") if word in repr(catalog) + catalog.describe("pay", 9000)]
    assert {table.name: table.row_count for table in catalog.sources[0].tables}["customer"] == 10
    assert MARKER in str(engine.catalog().to_dict())
    assert MARKER in str(make_engine(sources={"shop": whole}).catalog().to_dict())


def test_our_views_are_made_from_the_roles_rows(whole, limited, refused):
    views = {"everyone": "SELECT id FROM customer", "pay": "SELECT salary FROM shop.staff"}
    ada = limited(
        whole,
        views=views,
        hide=SALES["hide"],
        rows={"shop.customer": "rep = :owner", "shop.invoice": "customer_id IN (SELECT id FROM views.everyone)"},
    )

    assert column(ada, "FROM views.everyone ORDER BY id") == ADAS
    assert set(column(ada, "SELECT customer_id FROM invoice", "shop")) <= set(ADAS)
    refused(ada, "FROM views.pay", 'that the role "sales" can.t see. No column')
    assert [table.name for table in ada.catalog().sources[-1].tables] == ["everyone"]


def test_a_hidden_table_does_not_exist(whole, limited, refused):
    ada = limited(whole, hide=["shop.staff"])

    for source in (None, "shop"):
        refused(ada, "SELECT * FROM shop.staff", "No table", source)
        refused(ada, "SELECT * FROM shop.payroll", "payroll", source)
    assert "staff" not in column(ada, "SELECT table_name FROM information_schema.tables", "shop")


def test_the_check_knows_only_the_roles_columns(whole, limited):
    ada = limited(whole, **SALES)

    for source in ("", ", source='shop'"):
        (problem,) = ada.check(f"run_sql('SELECT salery FROM staff'{source})")
        assert "login" in problem.message and "salary" not in problem.message
        assert not ada.check(f"run_sql('SELECT login FROM staff'{source})")


def test_a_limited_source_is_not_written_and_nobody_is_asked(small, limited, tmp_path):
    log = Source(shop.sqlite_file(tmp_path / "log.sqlite", "CREATE TABLE log (n)"), writable=True)
    for more in ({}, {"log": log}):
        ada = limited(Source(small, writable=True), more=more, **SALES)
        run = ada.run("write_sql('DELETE FROM city', source='SHOP')", actions="ask")
        assert run.status == "failed" and "can't write to it" in run.error.message
    assert ada.run("write_sql('INSERT INTO log VALUES (1)', source='log')", actions="allow").status == "succeeded"
    assert len(ada.sql("FROM city")) == 4


def test_a_context_is_read_when_the_view_is_used_and_never_shared(small, make_engine):
    engine = make_engine(sources={"shop": small}, roles={"sales": {"rows": {"shop.customer": "id IN (:ids)"}}})
    first = [1]
    assert ids(engine.as_user("ada", role="sales", context={"ids": first})) == [1]
    first.append(2)

    assert ids(engine.as_user("bo", role="sales", context={"ids": [1]}), "shop") == [1]
    assert ids(engine.as_user("bo", role="sales", context={"ids": []})) == []
    with pytest.raises(ToolError, match='needs "ids"'):
        ids(engine.as_user("bo", role="sales", context={"ids": object()}))


def test_a_refresh_reaches_a_view_that_is_already_in_use(make_engine):
    frame = pd.DataFrame({"rep": ["ada", "bo"]})
    engine = make_engine(sources={"shop": frame}, roles={"sales": {"rows": {"shop": "rep = :owner"}}})
    ada = engine.as_user("ada", role="sales")

    for count in (1, 2, 3):
        assert ada.catalog().sources[0].tables[0].row_count == len(ada.sql("FROM shop")) == count
        frame.loc[len(frame)] = "ada"
        engine.catalog(refresh=True)


def test_a_frame_keeps_its_types(limited):
    frame = pd.DataFrame(
        {
            "rep": ["ada", "bo"],
            "ok": [True, False],
            "at": pd.to_datetime(["2025-01-02"] * 2, utc=True),
            "tags": [["a"], []],
            "pay": [1, 2],
        }
    )
    ada, own = limited(frame, hide=["shop.pay"], rows={"shop": "rep = :owner"}), limited(frame[:1].drop(columns="pay"))

    for sql in ("FROM shop", "DESCRIBE shop", "SELECT count(*) FROM shop WHERE ok"):
        assert ada.sql(sql) == own.sql(sql)
    assert ada.catalog().sources[0].tables[0].columns == own.catalog().sources[0].tables[0].columns


def test_a_duckdb_files_views_and_generated_columns(tmp_path, limited, refused):
    path = shop.duckdb_file(
        tmp_path / "shop.duckdb",
        """CREATE TABLE staff (login TEXT, pay INT, bonus AS (pay / 10)); INSERT INTO staff VALUES ('ada', 50);
        CREATE TABLE sizes (size ENUM('small', 'large')); CREATE VIEW open AS SELECT count(*) FROM sizes;
        CREATE MACRO top() AS (SELECT max(pay) FROM staff); CREATE VIEW by_macro AS SELECT top();
        CREATE VIEW pays AS SELECT pay FROM staff; CREATE VIEW again AS SELECT * FROM pays""",
    )
    ada = limited(path, hide=["shop.staff.pay"])

    assert ada.sql("FROM staff", source="shop") == [{"login": "ada"}]
    assert column(ada, "FROM shop.open") == [0]
    for view in ("by_macro", "pays", "again"):
        refused(ada, f"FROM {view}", "not available to the role", "shop")
    refused(ada, "SELECT top()", "does not exist", "shop")
    refused(ada, "FROM sizes ORDER BY size", "has an enum", "shop")


def test_another_server_filters_in_place_and_refuses_its_own_dialect(mariadb, limited, refused):
    script = shop.script(shop.tables()).replace("TEXT PRIMARY", "VARCHAR(40) PRIMARY")
    ada = limited(
        mariadb.url(mariadb.create(f"{script} ALTER TABLE staff ADD bonus INT AS (salary / 10);"), "mariadb"), **SALES
    )

    assert ids(ada) == ADAS
    assert set(column(ada, "SELECT customer_id FROM invoice WHERE total > 1")) <= set(ADAS)
    assert list(ada.sql("FROM staff")[0]) == ["login", "team"]
    assert len(ada.sql("FROM large_cities")) == 2
    refused(ada, "FROM big_spenders", "not available to the role")
    refused(ada, "SELECT 1", "Leave out `source`", "shop")
    described = ada.catalog().describe("customers", 9000)
    assert "without `source`" in described and MARKER not in described and "mariadb SQL" not in described


def test_salesforce_is_filtered_and_refuses_soql(monkeypatch, limited, refused):
    monkeypatch.setenv("SALESFORCE_ACCESS_TOKEN", TOKEN)
    org = Org()
    try:
        org.records = [record("Account", Name=name) for name in ("ada", MARKER)]
        ada = limited(org.url, hide=["shop.Account.AnnualRevenue"], rows={"shop.Account": "Name = :owner"})

        assert column(ada, "SELECT Name FROM Account") == ["ada"]
        assert "WHERE Name" in org.queries[-1]
        refused(ada, "SELECT Account.AnnualRevenue FROM Contact", "Leave out `source`", "shop")
        assert "AnnualRevenue" not in repr(ada.catalog())
    finally:
        org.close()

import os
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from planloom.data import Source
from planloom.errors import LimitError, ToolError, UsageError
from tests.support.salesforce import KEY, SECRET, TOKEN, Org, error, field, record, sobject


@pytest.fixture
def org(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SALESFORCE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SALESFORCE_ACCESS_TOKEN", TOKEN)
    org = Org()
    yield org
    org.close()


@pytest.fixture
def crm(declare, org):
    return declare(crm=org.url)


def named(kind, names):
    return [record(kind, Name=name) for name in names]


def test_every_page_is_read_and_a_run_can_stop_between_them(crm, org):
    assert org.requests == []
    org.records = named("Account", "abcde")
    assert crm.rows("select name from account", source="crm") == [{"Name": name} for name in "abcde"]

    def poll():
        if len(org.queries) == 2:
            raise LimitError("stop")

    with pytest.raises(LimitError):
        crm.rows("SELECT Name FROM Account", source="crm", poll=poll)
    assert "q=" in org.requests[-1]


def test_parents_are_flat_and_values_are_typed_with_or_without_rows(crm, org):
    soql = "SELECT c.Birthdate, c.account.AnnualRevenue, Account.CreatedDate FROM Contact c"
    empty = crm.result(soql, source="crm")
    account = record("Account", AnnualRevenue=0.1, CreatedDate="2024-03-01T10:00:00.000+0000")
    org.records = [record("Contact", Birthdate="1990-02-03", Account=account), record("Contact", Account=None)]
    names = ["Birthdate", "Account.AnnualRevenue", "Account.CreatedDate"]
    values = [date(1990, 2, 3), Decimal("0.10"), datetime(2024, 3, 1, 10, tzinfo=UTC)]
    assert crm.rows(soql, source="crm") == [dict(zip(names, values, strict=True)), dict.fromkeys(names)]
    assert empty.table.schema == crm.result(soql, source="crm").table.schema
    assert empty.tables == ("crm.Contact", "crm.Account")


def test_child_subqueries_are_paged(crm, org):
    org.records = [record("Account", Contacts=org.page(named("Contact", "abc"))), record("Account", Contacts=None)]
    children = crm.column("SELECT (SELECT Name FROM contacts) FROM Account", source="crm")
    assert children == [[{"Name": name} for name in "abc"], []]


def test_aggregates_counts_and_polymorphic_lookups_have_their_columns(crm, org):
    org.records = [record("AggregateResult", Name="a", n=2, expr0="2001-01-01")]
    soql = "SELECT Account.Name, COUNT(Id) n, MAX(Birthdate) FROM Contact GROUP BY Account.Name"
    assert crm.rows(soql, source="crm") == [{"Account.Name": "a", "n": 2, "expr0": date(2001, 1, 1)}]
    assert crm.rows("SELECT COUNT() FROM Contact", source="crm") == [{"count": 1}]
    org.records = [record("Task", Who=record("Contact", Name="a", Birthdate="2001-01-01"))]
    soql = "SELECT TYPEOF Who WHEN Contact THEN Name, Birthdate ELSE Name END FROM Task"
    assert crm.rows(soql, source="crm") == [{"Who.Name": "a", "Who.Birthdate": date(2001, 1, 1)}]


@pytest.mark.parametrize(
    ("test", "value", "sent"),
    [
        ("Name = :v", "O'Brien\\ $v :v\n", r"Name = 'O\'Brien\\ $v :v\n'"),
        ("Name IN :v", ["a", None], "Name IN ('a', null)"),
        ("Name IN :v", [], "(Name = null AND Name != null)"),
        ("Name NOT IN (:v)", [], "(Name = null OR Name != null)"),
        ("Industry INCLUDES (:v)", ["a", "b"], "Industry INCLUDES ('a', 'b')"),
        ("AnnualRevenue > :v", 1e-7, "AnnualRevenue > 0.0000001"),
        ("CreatedDate > :v", datetime(2024, 1, 1, 9), "CreatedDate > 2024-01-01T00:00:00Z"),
        ("CreatedDate = LAST_N_DAYS:7 AND Name != '$v'", 1, "CreatedDate = LAST_N_DAYS:7 AND Name != '$v'"),
    ],
)
def test_parameters_become_literals(crm, org, test, value, sent):
    crm.rows(f"SELECT Id FROM Account WHERE {test}", {"v": value}, "crm", timezone="Asia/Tokyo")
    assert org.queries == [f"SELECT Id FROM Account WHERE {sent}"]


def test_a_query_too_long_for_an_address_is_posted(crm, org):
    org.records = named("Account", "abc")
    keys = [f"{number:018}" for number in range(1500)]
    assert crm.column("SELECT Name FROM Account WHERE Id IN :keys", {"keys": keys}, "crm") == list("abc")
    assert max(map(len, org.requests)) < 100


@pytest.mark.parametrize(
    ("soql", "message"),
    [
        ("DELETE FROM Account", "only reads"),
        ("SELECT Id FROM Account FOR VIEW", "only reads"),
        ("SELECT * FROM Account", "no SELECT"),
        ("SELECT Id FROM Account a JOIN Contact c", "no JOIN"),
        ("SELECT Id, FROM Account", "malformed"),
        ("SELECT Id FROM Account WHERE (Name = 'a'", "malformed"),
        ("SELECT Nme FROM Account", 'Did you mean "Name"'),
        ("SELECT Id FROM Account WHERE AnnualRevenue = :nan", "no literal"),
    ],
)
def test_a_wrong_query_is_explained_and_not_sent(crm, org, soql, message):
    with pytest.raises(ToolError, match=message):
        crm.rows(soql, {"nan": float("nan")}, "crm")
    assert org.queries == []


@pytest.mark.parametrize(
    "soql",
    [
        "SELECT Id FROM Contact",
        "SELECT Owner.Name FROM Account",
        "SELECT Id FROM Account a WHERE (a.Owner.Name = 'x')",
        "SELECT Id FROM Account ORDER BY Owner . Name",
        "SELECT MAX(Owner.Name) FROM Account",
        "SELECT (SELECT Id FROM Contacts) FROM Account",
        "SELECT Id FROM Account WHERE Id IN (SELECT AccountId FROM Contact)",
        "SELECT Who.Name FROM Task",
        "SELECT TYPEOF Who WHEN User THEN Name END FROM Task",
    ],
)
def test_an_object_outside_tables_is_out_of_reach(declare, org, soql):
    narrow = declare(crm=Source(org.url, tables=["account", "Task"]))
    with pytest.raises(ToolError):
        narrow.rows(soql, source="crm")
    assert org.queries == []
    assert declare(crm=org.url).rows(soql, source="crm") == []


def test_wrong_names_are_found_before_a_run(crm):
    assert 'Did you mean "Account"' in crm.sources.problems("SELECT Id FROM Acount", source="crm")[0]
    assert crm.sources.problems("SELECT Id FROM Account WHERE Name = :name", source="crm") == []


def test_the_catalog_of_a_large_org_takes_few_requests(crm, org):
    org.objects += [sobject(f"Thing{number}", main=number < 40) for number in range(1000)]
    catalog = crm.sources.catalog()
    crm.sources.catalog()
    (source,) = catalog.sources
    assert (source.dialect, len(source.tables), len(org.requests)) == ("soql", 44, 3)
    account = next(table for table in source.tables if table.name == "Account")
    assert {column.name: column.values for column in account.columns}["Industry"] == ("Energy", "Retail")
    assert "crm.Contact.AccountId = crm.Account.Id" in [link.condition for link in catalog.relationships]


def test_a_join_pulls_only_what_it_needs(declare, org, shop_path):
    org.records = [record("Account", Name=name, Industry="Energy") for name in ("Ada", "Cy")]
    both = declare(crm=org.url, shop=shop_path)
    sql = "SELECT postcode FROM crm.Account a JOIN shop.customers c ON c.name = a.Name WHERE a.Industry = 'Energy'"
    assert both.column(sql) == ["01234"]
    assert org.queries == ["SELECT Name, Industry FROM Account WHERE Industry = 'Energy'"]
    org.failures = [error(400, "INVALID_QUERY_FILTER_OPERATOR", "invalid ID field: x")]
    assert both.column("SELECT count(*) FROM crm.Account WHERE Id = 'x'") == [0]


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (error(401, "INVALID_SESSION_ID", "Session expired or invalid"), "has expired"),
        (error(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded."), "limit of API requests"),
        (error(400, "MALFORMED_QUERY", "unexpected token: 'x'"), "SOQL.*unexpected token"),
        (error(500, "UNKNOWN_EXCEPTION", f"with {TOKEN}"), "UNKNOWN_EXCEPTION"),
    ],
)
def test_a_refusal_is_explained_without_the_token(crm, org, failure, message):
    org.failures = [failure] * 2
    with pytest.raises(ToolError, match=message) as caught:
        crm.rows("SELECT Id FROM Account", source="crm")
    assert TOKEN not in str(caught.value)


def test_a_sources_own_key_and_secret_sign_in_and_renew_the_session(crm, org, monkeypatch):
    monkeypatch.setenv("SALESFORCE_CRM_CONSUMER_KEY", KEY)
    assert "Set SALESFORCE_CRM_CONSUMER_KEY and" in crm.sources.catalog().sources[0].problem
    monkeypatch.setenv("SALESFORCE_CRM_CONSUMER_SECRET", "wrong")
    assert "could not sign in" in crm.sources.catalog().sources[0].problem
    monkeypatch.setenv("SALESFORCE_CRM_CONSUMER_SECRET", SECRET)
    org.records = named("Account", "a")
    for org.token in ("dummy-first", "dummy-second"):
        assert crm.column("SELECT Name FROM Account", source="crm") == ["a"]


def test_it_is_never_writable_and_its_url_holds_no_credentials(declare, org):
    with pytest.raises(UsageError, match="can't be writable"):
        declare(crm=Source(org.url, writable=True))
    with pytest.raises(UsageError, match="only the instance") as caught:
        declare(crm=f"{org.url}?token=dummy")
    assert "dummy" not in str(caught.value)


def test_an_org_that_does_not_answer_is_named(crm, org):
    org.close()
    with pytest.raises(ToolError, match=r"no usable reply from 127\.0\.0\.1"):
        crm.rows("SELECT Id FROM Account", source="crm")


def test_a_plan_gets_typed_rows(make_engine, org):
    contacts = org.page([record("Contact", Birthdate="1990-02-03")])
    org.records = [record("Account", AnnualRevenue=12.5, Contacts=contacts)]
    soql = "SELECT AnnualRevenue, (SELECT Birthdate FROM Contacts) FROM Account"
    run = make_engine(sources={"crm": org.url}).run(f"print(run_sql({soql!r}, source='crm'))")
    run.raise_for_status()
    rows = [{"AnnualRevenue": Decimal("12.50"), "Contacts": [{"Birthdate": date(1990, 2, 3)}]}]
    assert run.output == f"{rows}\n"


@pytest.mark.parametrize(
    ("sql", "source", "sent"),
    [
        ("SELECT COUNT() FROM Task", "crm", "SELECT COUNT() FROM Task WHERE IsDeleted = false"),
        (
            "select Id from task t where Name = 'a LIMIT' or Name >= 'b' order by Name limit 5",
            "crm",
            "select Id from task t where IsDeleted = false AND (Name = 'a LIMIT' or Name >= 'b') order by Name limit 5",
        ),
        (
            "SELECT (SELECT Id FROM Tasks) FROM Account LIMIT 1",
            "crm",
            "SELECT (SELECT Id FROM Tasks WHERE IsDeleted = false) FROM Account WHERE IsDeleted = false LIMIT 1",
        ),
        ("SELECT Id FROM crm.Task LIMIT 1", None, "SELECT Id FROM Task WHERE IsDeleted = false LIMIT 1"),
        (
            "SELECT Name FROM Task WHERE Name = 'a'",
            None,
            "SELECT Name FROM Task WHERE IsDeleted = false AND (Name = 'a')",
        ),
    ],
)
def test_activities_include_the_archived_ones_but_not_the_deleted(declare, org, sql, source, sent):
    org.objects[0]["fields"].append(field("IsDeleted", "boolean"))
    crm = declare(crm=org.url)
    crm.rows(sql, source=source)
    crm.rows("SELECT Id FROM Account", source=source)
    assert (org.queries, org.resources) == ([sent, "SELECT Id FROM Account"], ["queryAll", "query"])


def test_a_grouped_result_that_is_cut_short_is_an_error(declare, org):
    org.failures = [(200, {"totalSize": 2001, "done": False, "records": []})]
    with pytest.raises(ToolError, match="only part"):
        declare(crm=org.url).rows("SELECT Name FROM Account GROUP BY Name", source="crm")

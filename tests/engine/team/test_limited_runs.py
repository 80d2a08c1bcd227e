"""Hidden cells stay out of everything that a limited user's work leaves, and waiting work gets present rights."""

import json

import pytest

from planloom import FunctionModel, action
from planloom.engine.execution.journal import Journal
from planloom.values import jsonable
from tests.data.access import shop
from tests.data.access.shop import MARKER, SALARY, SALES

EXPLORE = """<explore>
for sql in ["FROM customer", "FROM staff", "SUMMARIZE customer", "FROM information_schema.columns"]:
    print(run_sql(sql))
</explore>"""
PROBES = """<plan>
# %% Try everything
for source in (None, "shop"):
    for table in ("customer", "staff", "payroll", "spending", "views.people"):
        for columns in ("*", "review", "revew", "CAST(name AS INTEGER)", "count(*)", "max(salary)"):
            try:
                print(run_sql(f"SELECT {columns} FROM {table}", source=source))
            except ToolError as error:
                print(error)
for attempt in (
    lambda: read_cells("shop." + "customer"),
    lambda: search("review", source="shop.staff.review", mode="keyword"),
    lambda: search("1 2 3 4", source="shop.customer.name", mode="keyword"),
):
    try:
        print(attempt())
    except Exception as error:
        print(error)
rows = run_sql("FROM customer")
store_table_artifact("customers", "Customers", rows)
print(primitives_summarize("Sum up", [str(rows)]))
run_sql("SELECT name::INTEGER FROM customer")
</plan>"""


def journal_of(user, run):
    """Each call as it is stored, with the rows of its result."""
    repos = user._session.repos
    journal = Journal(repos.runs.entries(run.id), repos.blobs)
    return [(journal.written(each), each.notes, each.result and jsonable(journal.result(each))) for each in journal]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "files"])
def test_a_hidden_cell_is_in_no_prompt_error_journal_or_reply(kind, request, make_engine, tmp_path, caplog):
    def everything_left(role):
        prompts, events = [], []
        replies = [EXPLORE, PROBES, "<plan>\n# %% Count\nprint(run_sql('SELECT count(*) FROM customer'))\n</plan>"]

        def reply(request):
            prompts.append(repr(request))
            if request.purpose != "plan":
                return "A summary."
            return replies.pop(0) if replies else f"<answer>{request.prompt[-3000:].replace('<', '')}</answer>"

        sources = {"shop": source, "other": shop.csv_folder(tmp_path / "other", {"t": [{"n": 1}]})}
        engine = make_engine(
            sources=sources, roles={"sales": SALES}, model=FunctionModel(reply), views={"people": "FROM staff"}
        )
        user = engine.as_user("ada" if role else "boss", role=role)
        answer = user.ask("What are the salary and review of each customer?", on_event=events.append)
        runs = [user.runs.get(each.id) for each in user.runs.list()]
        assert answer.status == "answered" and {run.status for run in runs} == {"succeeded", "failed"}
        assert all(user.replay(run.id).output == run.output for run in runs)
        calls = [call for run in runs for call in journal_of(user, run)]
        assert len(calls) > 60
        return {
            "prompts": prompts,
            "errors": [(run.error, run.warnings) for run in runs],
            "journal": calls,
            "replies": [answer.text, events, [run.output for run in runs], json.dumps(user.catalog().to_dict())],
        }

    source = shop.source(kind, request, shop.tables())
    caplog.set_level("DEBUG", "planloom")
    # The same work with no role shows the marker everywhere, and leaves every cache full of it.
    assert all(MARKER in str(left) for name, left in everything_left(None).items() if name != "errors")
    for name, left in everything_left("sales").items():
        assert MARKER not in str(left) and str(SALARY) not in str(left), name
    assert MARKER not in caplog.text


@pytest.fixture
def team(request, make_engine):
    """Ada's view under a role with this filter on customers, and the mails that were sent."""
    source, sent = shop.source("sqlite", request, shop.tables()), []

    @action
    def mail(customer: int) -> None:
        """Mail a customer."""
        sent.append(customer)

    def make(rows, **role):
        roles = {"sales": {"rows": {"shop.customer": rows}, **role}}
        return make_engine(sources={"shop": source}, tools=[mail], roles=roles).as_user("ada", role="sales")

    return make, sent


MAIL = (
    "rows = run_sql('SELECT id, name FROM customer WHERE id <= 3')\nprint(rows)\nfor row in rows:\n    mail(row['id'])"
)


def test_an_approval_acts_only_on_what_the_owner_sees_now(team):
    make, sent = team
    run = make("true").run(MAIL)
    assert len(run.pending) == 3 and MARKER in run.output

    run = make("rep = :owner").approve(run.id)
    assert (run.status, sent) == ("succeeded", [3])
    assert MARKER not in run.output + str(journal_of(make("true"), run))
    assert make("rep = :owner").replay(run.id).output == run.output


def test_a_query_that_is_now_refused_stops_the_run(team):
    make, sent = team
    run = make("true", hide=["shop.customer.name"]).approve(make("true").run(MAIL).id)

    assert (run.status, sent) == ("failed", [])
    assert "present role" in run.error.message


def test_a_resumed_run_reads_again(team):
    make, _ = team
    plan = "rows = run_sql('SELECT name FROM customer')\nget_table_artifact('go')\nprint(len(rows))"
    run = make("true").run(plan)
    narrower = make("rep = :owner")
    narrower.run("store_table_artifact('go', 'Go', [{'n': 1}])")

    assert (run.status, narrower.resume(run.id).output) == ("failed", "10\n")


@pytest.mark.parametrize(("rows", "status"), [("rep = :owner", "failed"), ("id > 0", "succeeded")])
def test_a_run_that_has_acted_goes_on_only_if_it_would_read_the_same(team, rows, status):
    make, sent = team
    plan = (
        "rows = run_sql('SELECT id FROM customer')\nmail(rows[0]['id'])\nget_table_artifact('go')\nmail(rows[1]['id'])"
    )
    run = make("true").run(plan, actions="allow")
    later = make(rows)
    later.run("store_table_artifact('go', 'Go', [{'n': 1}])")

    assert later.resume(run.id).status == status
    assert sent == ([1] if status == "failed" else [1, 2])


def test_a_shared_plan_that_needs_a_hidden_column_stops_before_it_acts(request, make_engine):
    engine = make_engine(sources={"shop": shop.source("sqlite", request, shop.tables())}, roles={"sales": SALES})
    engine.plans.save("pay", "print('begun')\nprint([row['salary'] for row in run_sql('SELECT * FROM staff')])")
    engine.plans.share("pay", "sales")
    ada = engine.as_user("ada", role="sales")

    run = ada.run(ada.plans.get("pay"))
    assert (run.error.type, run.output) == ("Drift", "")

"""A role's rows and columns, on the command line and over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from planloom.engine.internal import Internals
from tests.support.seeded import seeded_site
from tests.support.server import serving

LOCAL = '[roles.local]\nrows = { sales = "city = :owner" }\n'


def declare(roles):
    Path("planloom.toml").write_text(Path("planloom.toml").read_text() + roles)


def test_commands_work_in_a_role(planloom):
    declare(LOCAL)
    flags = "--owner", "Oslo", "--role", "local"

    assert planloom("sql", "SELECT sum(amount) AS n FROM sales", "--json", *flags).json == [{"n": 12}]
    catalog = planloom("catalog", *flags).out
    assert "Oslo" in catalog and "Lima" not in catalog


def test_the_doctor_checks_every_role(planloom):
    declare(LOCAL)
    assert planloom("doctor", "--json").json["roles"] == {"local": []}
    assert planloom("doctor").status == 0

    declare('[roles.typo]\nhide = ["sales.amont"]\n[roles.lost]\nsources = ["crm"]\n')
    found = planloom("doctor", "--json")
    assert found.status == 1
    assert 'Did you mean "amount"?' in found.json["roles"]["typo"][0]
    assert 'the source "crm"' in found.json["roles"]["lost"][0]
    assert "role typo" in planloom("doctor").out
    assert "role typo" in planloom("doctor", "--owner", "Oslo", "--role", "local").out


def test_a_role_declared_in_python_is_diagnosed_for_those_who_may_read_everything(make_engine):
    engine = make_engine(sources={"sales": "sales.csv"}, roles={"odd": {"rows": {"sales": "city::INTEGER = 1"}}})
    assert "Oslo" in engine.diagnose()["roles"]["odd"][0]
    for view in (engine.as_user("ada", role="odd"), engine.as_user("ada", sources=[])):
        assert "roles" not in view.diagnose()


def test_a_role_that_needs_a_context_is_pointed_out(planloom):
    declare(LOCAL + '[roles.regional]\nrows = { sales = "city::text IN :cities" }\n')

    assert planloom("doctor").out.count("filters need :cities from") == 1
    assert "has no context" in planloom("keys", "create", "--owner", "ada", "--role", "regional").err
    assert "has no context" not in planloom("keys", "create", "--owner", "bo", "--role", "local").err
    assert [key["name"] for key in planloom("keys", "list", "--json").json] == ["bo", "ada"]
    assert planloom("keys", "create").status == 2


def test_keys_that_ask_at_once_each_get_their_own_rows(tmp_path):
    (workspace := tmp_path / "site").mkdir()
    with seeded_site(workspace, roles={"local": {"rows": {"sales": "city = :owner"}}}) as site:
        keys = {city: site.key(city, role="local") for city in ("Oslo", "Lima")}
        body = {"source": "print(*[row['city'] for row in run_sql('FROM sales')])"}

        def ask(city):
            job = site.client.post("/v1/runs?wait=true", json=body, headers=keys[city]).json()
            return job["result"]["output"].strip()

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(ask, [*keys] * 4)) == [*keys] * 4
        assert "Lima" in site.client.get("/v1/catalog").text
        assert "Lima" not in site.client.get("/v1/catalog", headers=keys["Oslo"]).text


def test_promptqls_query_gets_only_its_keys_rows(make_engine, script):
    roles = {"local": {"rows": {"sales": "city = :owner"}}}
    engine = make_engine(sources={"sales": "sales.csv"}, roles=roles, model=script.model, router=False)
    key = Internals(engine).keys.create("Oslo", "a laptop", role="local")[1]
    script(
        "<plan>store_table_artifact('t', 'T', rows := run_sql('FROM sales'))\nprint(rows)</plan>", "<answer>.</answer>"
    )
    body = {"version": "v2", "interactions": [{"user_message": {"text": "Which sales?"}}], "stream": False}
    with serving(engine) as client:
        reply = client.post("/query", json=body, headers={"authorization": f"Bearer {key}"})
    assert [row["city"] for row in reply.json()["modified_artifacts"][0]["data"]] == ["Oslo", "Oslo"]
    assert "Lima" not in reply.text + repr(script.requests)

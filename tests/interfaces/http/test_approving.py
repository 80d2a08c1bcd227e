"""Over HTTP, a run that waits for a role opens three routes to that role, and shows them only the decision."""

import csv
import io

import pytest

from planloom import tool
from planloom.engine.internal import Internals
from tests.interfaces.http.test_route_walk import REQUESTS
from tests.support.seeded import Site
from tests.support.server import serving
from tests.support.team import REFUNDS, SECRET, Shop
from tests.support.waiting import until

pytestmark = pytest.mark.slow
RUN_KINDS = {"run", "waiting", "failed", "in_doubt"}
DECIDING = {"GET /v1/runs/{}", "POST /v1/runs/{}/approve", "POST /v1/runs/{}/reject"}


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def site(make_engine, shop, script):
    engine = make_engine(**shop.arguments(model=script.model))
    with serving(engine) as client:
        yield Site(engine, client)


@pytest.fixture
def ada(site):
    return site.key("ada", role="sales")


@pytest.fixture
def manager(site):
    return site.key("mo", role="manager")


def start(site, key, **body):
    return site.client.post("/v1/runs?wait=true", json=body or {"source": REFUNDS}, headers=key).json()["result"]


def approve(site, key, run, wait="true"):
    calls = [call["id"] for call in run["pending"]]
    return site.client.post(f"/v1/runs/{run['id']}/approve?wait={wait}", json={"calls": calls}, headers=key)


def inbox(site, key, **query):
    return site.client.get("/v1/runs", params={"status": "needs_approval", **query}, headers=key)


def test_a_manager_approves_and_no_reply_shows_the_runs_data(site, ada, manager, shop):
    run, get = start(site, ada), lambda path: site.client.get(path, headers=manager)
    assert [call["approver"] for call in run["pending"]] == ["manager"] * 2
    refusal = approve(site, ada, run)
    assert (refusal.status_code, shop.made) == (403, []) and "manager" in refusal.text

    replies = [inbox(site, manager), shown := get(f"/v1/runs/{run['id']}")]
    assert [(each["id"], each["requester"]) for each in replies[0].json()["items"]] == [(run["id"], "ada")]
    job = approve(site, manager, shown.json(), wait="false").json()
    assert "job_finished" in get(job["events"]).text
    replies += [get(job["events"]), get("/v1/jobs"), get(f"/v1/jobs/{job['id']}")]

    assert (replies[-1].json()["result"]["status"], len(shop.made)) == ("succeeded", 2)
    assert all(reply.is_success and SECRET not in reply.text for reply in replies)
    assert get(f"/v1/runs/{run['id']}").status_code == 404
    assert approve(site, site.key("max", role="manager"), run).status_code == 409
    own = site.client.get(f"/v1/runs/{run['id']}", headers=ada).json()
    assert SECRET in own["output"] and [(each["by"], each["role"]) for each in own["decisions"]] == [("mo", "manager")]


def test_every_other_route_on_the_run_is_closed_to_the_manager_before_and_after(site, ada, manager):
    run = start(site, ada)
    ids = {**dict.fromkeys(RUN_KINDS, run["id"]), "table": "damaged", "call": run["pending"][0]["id"]}
    requests = [each for each in REQUESTS if each.kinds and set(each.kinds) <= ids.keys()]
    assert len(requests) > 20

    for _ in ("while it waits", "after the approval"):
        for request in (each for each in requests if each.route not in DECIDING):
            response = request.send(site.client, manager, ids)
            assert response.status_code == 404 or request.route == "GET /v1/jobs", str(request)
            assert SECRET not in response.text
        approve(site, manager, run)


def test_a_saved_plans_key_can_ask_but_not_decide(site, manager, shop):
    site.engine.as_user("ada").plans.save("refunds", REFUNDS)
    run = start(site, site.key("ada", role="sales", saved_plans_only=True), name="refunds")
    limited = site.key("max", role="manager", saved_plans_only=True)

    replies = [inbox(site, limited), approve(site, limited, run), approve(site, {}, run)]
    replies.append(site.client.get(f"/v1/runs/{run['id']}", headers=limited))
    assert ([reply.status_code for reply in replies], shop.made) == ([403, 403, 404, 404], [])
    assert approve(site, manager, run).json()["result"]["status"] == "succeeded"


def test_the_list_pages_through_their_own_runs_and_others_together(site, ada, manager):
    runs = [start(site, key, source="refund(1)")["id"] for key in (ada, manager, ada)][::-1]
    start(site, ada, source="pay(1)")

    pages = [inbox(site, manager, limit=2, offset=offset).json() for offset in (0, 2)]
    assert ([each["id"] for page in pages for each in page["items"]], pages[0]["total"]) == (runs, 3)


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_a_decision_finishes_the_requesters_answer(site, ada, manager, script, verb):
    script(f"<plan>\n{REFUNDS}</plan>", f"<answer>{SECRET}</answer>")
    answer = site.client.post("/v1/ask?wait=true", json={"question": "Refund them"}, headers=ada).json()["result"]
    body = {"calls": [call["id"] for call in answer["pending"]]}

    reply = site.client.post(f"/v1/runs/{answer['runs'][0]['id']}/{verb}?wait=true", json=body, headers=manager)

    assert reply.status_code == 200 and SECRET not in reply.text and answer["thread"] not in reply.text
    until(lambda: site.client.get(f"/v1/answers/{answer['id']}", headers=ada).json().get("text") == SECRET)


def test_the_next_server_finishes_an_approval_that_the_last_one_began(make_engine, shop):
    @tool
    def is_ready() -> bool:
        """Whether the plan may end."""
        return bool(ready)

    arguments, ready = shop.arguments(), []
    engine = make_engine(**arguments | {"tools": [*arguments["tools"], is_ready]})
    with serving(engine) as client:
        site = Site(engine, client)
        run = start(site, site.key("ada"), source="refund(1)\nwhile not is_ready():\n    pass\npost('done')")
        job = approve(site, manager := site.key("mo", role="manager"), run, wait="false").json()
        until(lambda: shop.made)
    assert engine.as_user("ada").runs.get(run["id"]).status == "interrupted"

    ready.append(True)
    with serving(engine) as client:
        client.get(job["events"], headers=manager)
        assert client.get(f"/v1/jobs/{job['id']}", headers=manager).json()["result"]["status"] == "succeeded"
    assert shop.made == [("refund", 1), ("post", "done")]


def test_a_promptql_client_is_told_who_must_approve(site, ada):
    reply = site.client.post("/execute_program", json={"code": "refund(1)"}, headers=ada)
    assert "other than the requester" in reply.text and "planloom approve" not in reply.text


def test_only_the_servers_own_key_gets_the_audit(site, ada, manager):
    approve(site, manager, start(site, ada))
    _, engines = Internals(site.engine).keys.create("", "a script")

    [row] = csv.DictReader(io.StringIO(site.client.get("/v1/audit").text))
    assert (row["requester"], row["decided_by"], row["signed_as"]) == ("ada", "mo", "a test")
    assert site.client.get("/v1/audit?format=json").json()[0]["approver_role"] == "manager"
    for key in (manager, {"authorization": f"Bearer {engines}"}):
        assert site.client.get("/v1/audit", headers=key).status_code == 403

"""Every route in the app's own table, tried by each kind of caller.

A new route, or a new parameter that may hold an id, fails here until it is added to `REQUESTS` or to `NOT_IDS`.
"""

import json
import re
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import pytest
from fastapi.routing import iter_route_contexts

from planloom import Engine
from planloom.interfaces.http import wrong_keys
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.server import create_app
from tests.support.seeded import PRIVATE, QUESTION, TOTALS, Records, seeded_site
from tests.support.server import KEY

_SLOT = re.compile(r"<(\w+)>")


@dataclass(frozen=True)
class Request:
    """`<kind>` in the address or the body stands for one of an owner's `Records`."""

    line: str
    body: Any = None

    @property
    def route(self):
        return _SLOT.sub("{}", self.line.partition("?")[0]).replace("/new", "/{}").replace("/totals", "/{}")

    @property
    def kinds(self):
        return _SLOT.findall(self.line + json.dumps(self.body))

    @property
    def id_fields(self):
        in_body = [name for name, value in (self.body or {}).items() if _SLOT.search(json.dumps(value))]
        return {*re.findall(r"[?&](\w+)=<", self.line), *in_body}

    def send(self, client, key, ids):
        def filled(text):
            return _SLOT.sub(lambda slot: ids[slot[1]], text)

        method, address = filled(self.line).split()
        content = b"n\n1\n" if "filename=" in address else self.body and filled(json.dumps(self.body))
        response = client.request(method, address, content=content, headers={**key, "content-type": "application/json"})
        if response.status_code == 202:
            client.get(response.json()["events"], headers=key)
        return response

    def __str__(self):
        return " ".join([self.line, *(self.body or ())])


def _selections(route, kind="table"):
    ways = (f"<{kind}>", f"<{kind}>?run=<run>", f"<{kind}_in_thread>?thread=<thread>")
    return [Request(route.replace("{}", way.partition("?")[0]) + "".join(way.partition("?")[1:])) for way in ways]


ARTIFACT_VIEWS = ("", "/rows", "/download", "/chart", "/marks")
REQUESTS = [
    *(Request(f"GET /v1/{name}") for name in ("status", "catalog", "openapi.json")),
    *(Request(f"GET /v1/{name}") for name in ("threads", "runs", "jobs", "plans", "artifacts")),
    Request("DELETE /v1/session"),
    Request("GET /v1/audit"),
    Request("POST /v1/ask", {"question": QUESTION, "thread": "<thread>"}),
    Request("POST /v1/plan", {"question": QUESTION, "thread": "<thread>"}),
    Request("POST /v1/revise", {"source": TOTALS, "feedback": "Again", "thread": "<thread>"}),
    Request("POST /v1/check", {"source": TOTALS, "thread": "<thread>"}),
    Request("GET /v1/threads/<thread>"),
    Request("DELETE /v1/threads/<thread>"),
    Request("GET /v1/answers/<answer>"),
    Request("POST /v1/answers/<answer>/plan"),
    Request("POST /v1/answers/<in_review>/estimate"),
    Request("POST /v1/answers/<in_review>/continue"),
    Request("POST /v1/answers/<in_review>/amend", {"source": "print(1)"}),
    Request("POST /v1/runs/<waiting>/amend", {"source": "print(1)"}),
    Request("POST /v1/answers/<in_review>/cancel"),
    Request("POST /v1/runs", {"name": "<plan>"}),
    Request("POST /v1/runs", {"source": TOTALS, "thread": "<thread>"}),
    Request("GET /v1/runs?thread=<thread>"),
    *(Request(f"GET /v1/runs/<run>{part}") for part in ("", "/output", "/calls", "/bundle", "/diff/<failed>")),
    Request("GET /v1/runs/<run>/effects"),
    Request("DELETE /v1/runs/<run>"),
    Request("POST /v1/runs/<waiting>/approve", {"calls": ["<pending>"]}),
    Request("POST /v1/runs/<waiting>/reject"),
    Request("POST /v1/runs/<waiting>/reject", {"calls": ["<pending>"]}),
    Request("POST /v1/runs/<waiting>/cancel"),
    Request("POST /v1/runs/<failed>/resume"),
    Request("POST /v1/runs/<in_doubt>/resolve", {"happened": True}),
    Request("POST /v1/runs/<run>/replay"),
    Request("GET /v1/calls/<call>/rows"),
    Request("POST /v1/calls/<call>/correct", {"value": "small"}),
    Request("GET /v1/corrections"),
    Request("DELETE /v1/corrections/<correction>"),
    Request("GET /v1/jobs?run=<run>"),
    Request("GET /v1/jobs?answer=<answer>"),
    Request("GET /v1/jobs/<job>"),
    Request("GET /v1/jobs/<job>/events"),
    Request("POST /v1/jobs/<job>/cancel"),
    Request("GET /v1/plans/<plan>"),
    Request("GET /v1/plans/<plan>/versions"),
    Request("PUT /v1/plans/new", {"source": TOTALS}),
    Request("DELETE /v1/plans/<plan>"),
    Request("GET /v1/shares"),
    Request("POST /v1/plans/<plan>/shares", {"to": "nobody"}),
    Request("DELETE /v1/plans/<shared_plan>/shares"),
    Request("POST /v1/threads/<thread>/shares", {"to": "nobody"}),
    Request("DELETE /v1/threads/<shared_thread>/shares"),
    Request("GET /v1/runs/<run>/report?format=xlsx"),
    Request("GET /v1/answers/<answer>/report"),
    *(Request(f"GET /v1/artifacts/totals{part}?answer=<answer>") for part in ARTIFACT_VIEWS),
    Request("GET /v1/schedules"),
    Request("POST /v1/schedules", {"plan": "<plan>", "cron": "0 7 29 2 *"}),
    Request("GET /v1/schedules/<schedule>"),
    Request("DELETE /v1/schedules/<schedule>"),
    Request("GET /v1/notes"),
    Request("POST /v1/notes", {"text": "A year starts in April"}),
    Request("PUT /v1/notes/<note>", {"text": "A week starts on Monday"}),
    Request("DELETE /v1/notes/<note>"),
    Request("GET /v1/artifacts?thread=<thread>"),
    Request("POST /v1/uploads/preview?filename=new.csv"),
    Request("PUT /v1/artifacts/new?filename=new.csv&thread=<thread>"),
    *_selections("GET /v1/artifacts/{}"),
    *_selections("GET /v1/artifacts/{}/rows"),
    *_selections("GET /v1/artifacts/{}/download"),
    *_selections("GET /v1/artifacts/{}/versions"),
    *_selections("GET /v1/artifacts/{}/lineage"),
    *_selections("GET /v1/artifacts/{}/chart", "chart"),
    *_selections("GET /v1/artifacts/{}/marks", "chart"),
    *_selections("POST /v1/artifacts/{}/keep"),
    *_selections("DELETE /v1/artifacts/{}"),
    Request("POST /query", {"interactions": [{"user_message": {"text": QUESTION}}]}),
    Request("POST /execute_program", {"code": "print(1)"}),
    *(Request(f"POST /console/render/{kind}", {"text": "x"}) for kind in ("markdown", "python")),
    Request("POST /console/render/diff", {"before": "x", "after": "y"}),
]
NOT_IDS = {
    *("cron", "to", "only_alerts", "like"),
    *("offset", "limit", "after", "status", "version", "refresh", "wait", "idempotency-key", "last-event-id"),
    *("question", "source", "feedback", "review", "actions", "cache", "now", "timezone", "params", "seed"),
    *("reason", "happened", "result", "value", "row", "sort", "descending", "theme", "format", "title"),
    *("excel", "filename", "sheet", "dates", "decimal", "delimiter", "encoding", "header_row", "tidy", "text"),
    *("to", "kind"),
    *("interactions", "artifacts", "system_instructions", "stream", "code", "width", "name", "identifier", "further"),
}
OPEN_TO_SAVED_PLANS = {
    *("GET /v1/status", "GET /v1/openapi.json", "DELETE /v1/session", "POST /v1/runs"),
    *("GET /v1/plans", "GET /v1/plans/{}", "GET /v1/plans/{}/versions"),
    *("GET /v1/jobs", "GET /v1/jobs/{}", "GET /v1/jobs/{}/events", "GET /v1/runs/{}", "GET /v1/runs/{}/output"),
    *(f"GET /v1/artifacts/{{}}{part}" for part in ARTIFACT_VIEWS),
    *("GET /v1/runs/{}/effects", "GET /v1/runs/{}/report"),
    *(f"POST /console/render/{kind}" for kind in ("markdown", "python", "diff")),
}
PUBLIC = re.compile(r"(GET|HEAD) (/|/console/.+|/v1/health)|POST /v1/session")
each_request = pytest.mark.parametrize("request_", REQUESTS, ids=str)


def _general(method, path):
    return f"{method.upper()} " + re.sub(r"\{.*?\}", "{}", path)


@pytest.fixture(scope="module")
def routes():
    with TemporaryDirectory() as workspace, Engine(workspace) as engine:
        table = iter_route_contexts(create_app(engine, KEY, Limits()).routes)
        return {_general(method, route.path) for route in table for method in route.methods}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with seeded_site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture(scope="module")
def stranger(site):
    """Nothing changes these records, as each request that names one also names another owner's."""
    return Records(site, "bo")


def test_the_walk_has_a_request_for_every_route(routes):
    assert {route for route in routes if not PUBLIC.fullmatch(route)} == {each.route for each in REQUESTS}


def test_the_walk_puts_an_id_in_every_parameter_that_takes_one(site):
    document = site.client.get("/v1/openapi.json").json()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = _general(method, path)
            names = {each["name"] for each in operation.get("parameters", ()) if each["in"] != "path"}
            for model in re.findall(r"#/components/schemas/(\w+)", json.dumps(operation.get("requestBody"))):
                names |= document["components"]["schemas"][model]["properties"].keys()
            walked = {name for each in REQUESTS if each.route == route for name in each.id_fields}
            assert PUBLIC.fullmatch(route) or names - NOT_IDS <= walked, route
            assert operation.get("security") == (None if PUBLIC.fullmatch(route) else [{"key": []}]), route


def test_no_key_a_wrong_key_and_a_revoked_key_get_401_from_every_route(site, routes, monkeypatch):
    monkeypatch.setattr(wrong_keys, "DELAYS", [0] * len(wrong_keys.DELAYS))
    strangers = [{"authorization": ""}, {"authorization": "Bearer wrong"}, site.key("ada", revoked=True)]
    for route in routes:
        method, path = route.replace("{}", "any").split()
        for key in strangers:
            headers = {**key, "content-type": "application/json"}
            response = site.client.request(method, path, content="{not JSON", headers=headers)
            if PUBLIC.fullmatch(route):
                assert response.status_code == (400 if method == "POST" else 200), route
            else:
                assert (response.status_code, response.json()["error"]["type"]) == (401, "Unauthorized"), route


@pytest.mark.slow
@each_request
def test_another_owners_id_gets_404_and_the_owners_own_request_works(site, stranger, request_):
    owner = Records(site, "ada")
    theirs = {kind: owner[kind] for kind in request_.kinds}
    mixed = [{**{kind: stranger[kind] for kind in theirs}, kind: theirs[kind]} for kind in theirs if len(theirs) > 1]
    for ids in [theirs, *mixed] if theirs else []:
        response = request_.send(site.client, stranger.key, ids)
        assert PRIVATE not in response.text
        if request_.route == "GET /v1/jobs":
            # These only filter a list, and jobs are pruned.
            assert response.json() == {"items": []}
        elif ids.get("waiting") not in (None, theirs.get("waiting")):
            # The run is the stranger's own, and the call is not one that it waits for.
            assert response.status_code == 409
        else:
            assert response.status_code == 404, ids
    if theirs:
        # The server's own key is one more owner, and can't tell these ids from ones that never existed.
        unknown = {kind: name[:-1] + "x" for kind, name in theirs.items()}
        replies = [request_.send(site.client, {}, ids) for ids in (theirs, unknown)]
        assert len({(reply.status_code, re.sub(r"\w+_\w+", "", reply.text)) for reply in replies}) == 1

    if request_.route == "GET /v1/audit":
        assert request_.send(site.client, owner.key, theirs).status_code == 403
    control = request_.send(site.client, {} if request_.route == "GET /v1/audit" else owner.key, theirs)
    assert control.is_success, control.text


def test_lists_and_names_are_each_owners_own(site):
    owner, other = Records(site, "ada"), site.key("cy")
    assert owner.thread and owner.run and owner.schedule
    assert site.client.get("/v1/schedules").json()["items"] == []
    for name in ("threads", "runs", "jobs", "plans", "artifacts", "schedules"):
        assert site.client.get(f"/v1/{name}", headers=owner.key).json()["items"]
        assert site.client.get(f"/v1/{name}", headers=other).json()["items"] == []

    reading = f"print(get_table_artifact({owner.table!r}))"
    for path, body in [("/v1/runs?wait=true", {"source": reading}), ("/execute_program", {"code": reading})]:
        assert PRIVATE in site.client.post(path, json=body, headers=owner.key).text
        assert PRIVATE not in site.client.post(path, json=body, headers=other).text

    assert site.client.put(f"/v1/plans/{owner.plan}", json={"source": TOTALS}, headers=other).json()["version"] == 1
    assert site.client.put(f"/v1/artifacts/{owner.table}?filename=t.csv", content="n\n1\n", headers=other).is_success
    assert PRIVATE in owner.engine.plans.get(owner.plan).source
    assert owner.engine.artifacts.get(owner.table).rows()[0]["name"] == PRIVATE


def test_an_idempotency_key_gives_no_other_callers_run(site):
    plan = Records(site, "ada").plan
    site.engine.as_user("dee").plans.save(plan, TOTALS)
    callers = [site.key("ada"), site.key("dee"), *(site.key("ada", saved_plans_only=True) for _ in range(2))]
    jobs = [
        site.client.post("/v1/runs?wait=true", json={"name": plan}, headers={**key, "idempotency-key": "same"}).json()
        for key in callers
    ]
    assert len({job["run_id"] for job in jobs}) == len(callers)


@pytest.fixture(scope="module")
def limited(site):
    """The records that a saved-plans key has started, and those of a second such key of the same owner."""
    both = [Records(site, "eve", saved_plans_only=True) for _ in range(2)]
    assert all(each.run for each in both)
    return both


@each_request
def test_a_saved_plans_key_reaches_only_saved_plans_and_its_own_runs(site, limited, request_):
    own, other = limited
    kinds = set(request_.kinds)
    response = request_.send(site.client, own.key, own)
    by_name_alone = request_.route.startswith("GET /v1/artifacts/") and "run" not in kinds
    if request_.route not in OPEN_TO_SAVED_PLANS or "thread" in kinds or by_name_alone:
        assert response.status_code == 403
        return
    assert response.is_success, response.text
    assert other.job not in response.text
    if kinds & {"run", "job"}:
        refused = request_.send(site.client, own.key, other)
        assert refused.json() == {"items": []} if request_.route == "GET /v1/jobs" else refused.status_code == 404


def test_a_saved_plans_key_can_neither_send_a_plan_nor_get_past_an_approval(site, limited):
    own = limited[0]
    own.engine.plans.save("remind", "remind('ada')")
    for body in ({"source": TOTALS}, {"name": "remind", "actions": "allow"}, {"name": "remind", "thread": own.thread}):
        assert site.client.post("/v1/runs", json=body, headers=own.key).status_code == 403
    run = site.client.post("/v1/runs?wait=true", json={"name": "remind"}, headers=own.key).json()["result"]
    approval = {"url": f"/v1/runs/{run['id']}/approve?wait=true", "json": {"calls": [run["pending"][0]["id"]]}}
    assert site.client.post(**approval, headers=own.key).status_code == 403
    assert site.client.post(**approval, headers=site.key("eve")).json()["result"]["status"] == "succeeded"

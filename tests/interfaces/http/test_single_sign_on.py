"""People whom a proxy signs in. The test's client plays the proxy."""

import subprocess
import threading

import pytest

from planloom import tool
from planloom.engine.internal import Internals
from planloom.errors import ForbiddenError
from planloom.interfaces.http.limits import Proxy
from tests.support.server import KEY, PROXY_SECRET, events_of, from_proxy, server_process, serving

ROLES = {"manager": {"groups": ["Führung", "/org/leads"]}, "sales": {"tools": ["hold"]}, "robot": {"groups": []}}


@pytest.fixture
def gate():
    return threading.Event()


@pytest.fixture
def engine(make_engine, gate):
    @tool
    def hold() -> None:
        """Wait for the test."""
        gate.wait()

    return make_engine(tools=["tools.py", hold], roles=ROLES)


@pytest.fixture
def proxy(engine, gate):
    with serving(engine, proxy=Proxy(PROXY_SECRET)) as client:
        yield keyless(client)
        gate.set()


def keyless(client):
    del client.headers["authorization"]
    client.headers["origin"] = str(client.base_url).rstrip("/")
    return client


def who(client, headers):
    response = client.get("/v1/status", headers=headers)
    return (response.json()["owner"], response.json()["role"]) if response.is_success else response.status_code


def present_role(engine, owner, run_id):
    session = engine._session
    return session.acting_for(owner, session.as_user(owner).repos.runs.get(run_id).terms["access"]).caller.role


def run_as(client, headers, source="1"):
    return client.post("/v1/runs?wait=true", json={"source": source}, headers=headers).json()["result"]


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("sales", "sales"),
        ("staff, sales ,", "sales"),
        ("sales,Führung", "manager"),
        ("/org/leads", "manager"),
        *((groups, None) for groups in ("", "staff", "Sales", "manager", "robot", "presales")),
    ],
)
def test_a_person_gets_the_first_role_that_their_groups_give_or_is_refused(proxy, groups, expected):
    assert who(proxy, from_proxy("zoë@例え.jp", groups)) == (("zoë@例え.jp", expected) if expected else 403)


def test_a_person_has_their_roles_limits_and_their_own_records(proxy, engine):
    ada, own = from_proxy("ada", "sales"), engine.run("1")
    status = proxy.get("/v1/status", headers=ada).json()
    assert (status["tools"], status["name"], status["single_sign_on"]) == (["hold"], "ada", True)
    run = run_as(proxy, ada)
    assert [each.id for each in engine.as_user("ada").runs.list()] == [run["id"]]
    assert proxy.get(f"/v1/runs/{run['id']}", headers=from_proxy("bo", "Führung")).status_code == 404
    assert proxy.get(f"/v1/runs/{own.id}", headers=ada).status_code == 404


def test_headers_are_believed_only_with_the_secret(proxy, engine):
    ada = from_proxy("ada", "sales")
    for secret in ("", "wrong", PROXY_SECRET[:-1], KEY, "ÿ"):
        assert who(proxy, from_proxy("ada", "sales", secret)) == 401
    assert who(proxy, ada[1:]) == 401
    assert who(proxy, {"authorization": f"Bearer {PROXY_SECRET}"}) == 401
    with serving(engine) as without:
        assert who(keyless(without), ada) == 401
    assert Internals(engine).keys.find(None) == []


def test_no_header_names_the_workspaces_own_owner_or_is_read_in_two_ways(proxy):
    secret, user, groups = ada = from_proxy("ada", "sales")
    assert who(proxy, from_proxy("", "sales")) == who(proxy, [secret, groups]) == 401
    for name in ("\u00a0", "ada\u200b", "a\tb", "a" * 256):
        assert who(proxy, from_proxy(name, "sales")) == 403
    assert who(proxy, [secret, (user[0], "zoë".encode("latin-1")), groups]) == 403
    assert [who(proxy, [*ada, again]) for again in ada] == [401, 403, 403]
    assert who(proxy, [secret, user, (b"X_Forwarded_Groups", b"sales")]) == 403


def test_a_key_decides_and_the_proxy_comes_before_a_cookie(proxy):
    ada = from_proxy("ada", "sales")
    assert who(proxy, [*ada, ("authorization", f"Bearer {KEY}")]) == ("", None)
    assert who(proxy, [*ada, ("authorization", "Bearer wrong")]) == 401
    assert proxy.post("/v1/session", json={"key": KEY}, headers=ada).status_code == 403
    assert proxy.post("/v1/session", json={"key": KEY}).status_code == 200
    assert (who(proxy, ada), who(proxy, from_proxy("bo", "")), who(proxy, {})) == (("ada", "sales"), 403, ("", None))


@pytest.mark.parametrize("path", ["/v1/runs", "/execute_program"])
def test_another_sites_page_cannot_use_the_proxys_cookie(proxy, engine, path):
    ada = from_proxy("ada", "sales")
    for foreign in [("origin", "https://other.example"), ("sec-fetch-site", "same-site"), ("host", "other.example")]:
        assert proxy.post(path, json={"source": "1"}, headers=[*ada, foreign]).status_code == 403
        assert who(proxy, [*ada, foreign]) == 403
    del proxy.headers["origin"]
    assert proxy.post(path, json={"source": "1"}, headers=ada).status_code == 403
    assert Internals(engine).keys.find(None) == []


def test_work_in_their_absence_follows_their_last_groups(proxy, engine):
    run = run_as(proxy, from_proxy("ada", "Führung"))
    assert present_role(engine, "ada", run["id"]) == "manager"
    who(proxy, from_proxy("ada", "sales"))
    assert present_role(engine, "ada", run["id"]) == "sales"
    who(proxy, from_proxy("ada", "staff"))
    with pytest.raises(ForbiddenError):
        present_role(engine, "ada", run["id"])
    assert who(proxy, from_proxy("ada", "sales")) == ("ada", "sales")
    assert present_role(engine, "ada", run["id"]) == "sales"


def test_work_from_before_there_were_roles_is_not_left_unlimited(make_engine, engine, proxy):
    with serving(before := make_engine(), proxy=Proxy(PROXY_SECRET)) as client:
        assert who(keyless(client), from_proxy("ada", "")) == ("ada", None)
        run = run_as(client, from_proxy("ada", ""))
    assert present_role(before, "ada", run["id"]) is None
    with pytest.raises(ForbiddenError):
        present_role(engine, "ada", run["id"])
    who(proxy, from_proxy("ada", "sales"))
    assert present_role(engine, "ada", run["id"]) == "sales"


def test_an_operator_lists_revokes_and_readmits_a_person(proxy, planloom, gate):
    ada = from_proxy("ada", "sales")
    proxy.headers.update(ada)
    stream = events_of(proxy, proxy.post("/v1/runs", json={"source": "hold()"}).json())
    next(event for event in stream if event["type"] == "call_started")
    [row] = planloom("keys", "list", "--json").json
    assert (row["owner"], row["role"], row["single_sign_on"]) == ("ada", "sales", True)
    planloom("keys", "revoke", row["id"])
    assert who(proxy, from_proxy("ada", "Führung")) == 403
    gate.set()
    assert "job_finished" not in [event["type"] for event in stream]
    planloom("keys", "readmit", row["id"])
    assert who(proxy, ada) == ("ada", "sales")
    assert planloom("keys", "list", "--json").json == [row]
    key = planloom("keys", "create", "a key", "--json").json
    assert "stays so" in planloom("keys", "readmit", key["id"]).err


def test_an_open_stream_does_not_bring_an_old_role_back(proxy, engine, gate):
    proxy.headers.update(from_proxy("ada", "Führung"))
    stream = events_of(proxy, proxy.post("/v1/runs", json={"source": "hold()"}).json())
    next(stream)
    who(proxy, from_proxy("ada", "sales"))
    gate.set()
    assert list(stream)[-1]["type"] == "job_finished"
    assert [key.role for key in Internals(engine).keys.find("ada")] == ["sales"]


@pytest.mark.slow
def test_the_command_takes_the_secret_from_the_environment_and_never_shows_it(folder, monkeypatch):
    monkeypatch.setenv("PLANLOOM_PROXY_SECRET", PROXY_SECRET)
    with server_process("--user-header", "X-Auth-Request-Email", stderr=subprocess.PIPE) as server:
        client, ada = keyless(server.client), from_proxy("ada", "")
        assert who(client, ada) == 401
        assert who(client, [*ada, ("x-auth-request-email", "ada@example.com")]) == ("ada@example.com", None)
        said = client.get(f"/v1/{PROXY_SECRET}", headers={"authorization": f"Bearer {KEY}"}).text
        server.process.terminate()
        assert PROXY_SECRET not in f"{server.said} {said} {server.process.communicate()} {Proxy(PROXY_SECRET)}"


@pytest.mark.parametrize(
    ("secret", "flags", "said"),
    [
        ("short", [], "at least 16 characters"),
        ("", ["--user-header", "X-User"], "Set PLANLOOM_PROXY_SECRET"),
        (PROXY_SECRET, ["--user-header", "X-Planloom-Proxy-Secret"], "a header of its own"),
        (PROXY_SECRET, ["--owner", "ada"], "Leave out --owner"),
    ],
)
def test_a_server_that_is_set_up_wrongly_does_not_start(planloom, monkeypatch, secret, flags, said):
    monkeypatch.setenv("PLANLOOM_PROXY_SECRET", secret)
    assert said in " ".join(planloom("serve", "--port", "0", *flags).err.split())

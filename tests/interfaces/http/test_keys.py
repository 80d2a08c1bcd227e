"""Keys and sessions, from the command line to a real server."""

import re
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from planloom import Engine
from planloom.interfaces.http import auth
from tests.support import server
from tests.support.server import KEY, serving


@pytest.fixture
def browser(engine):
    with serving(engine, hosts=("Data.example",)) as client:
        yield as_browser(client)


def as_browser(client):
    del client.headers["authorization"]
    client.headers["origin"] = str(client.base_url).rstrip("/")
    return client


def status(client, key):
    return client.get("/v1/status", headers={"authorization": f"Bearer {key}"})


def sign_in(client, key=KEY, **headers):
    return client.post("/v1/session", json={"key": key}, headers=headers)


def cookie_of(response):
    return response.headers["set-cookie"].split(";")[0]


def test_a_new_key_is_alone_on_standard_output_and_acts_as_its_owner(planloom, browser):
    made = planloom("keys", "create", "Ada's laptop", "--owner", "ada")
    assert re.fullmatch(r"plk_\S{43}\n", made.out)
    assert "planloom keys revoke key_" in made.err
    said = status(browser, made.out.strip()).json()
    assert (said["owner"], said["name"], said["saved_plans_only"]) == ("ada", "Ada's laptop", False)


def test_a_key_with_no_owner_reaches_the_workspaces_own_records(planloom, engine, browser):
    run = engine.run("print(1)")
    key = planloom("keys", "create", "cron", "--json").json["key"]
    assert browser.get(f"/v1/runs/{run.id}", headers={"authorization": f"bearer {key}"}).status_code == 200


@pytest.mark.own_storage
def test_no_key_or_cookie_is_stored_or_listed(planloom, browser):
    key = planloom("keys", "create", "ada", "--json").json["key"]
    tokens = [cookie_of(sign_in(browser, each)).split("=")[1] for each in (key, KEY)]
    stored = b"".join(path.read_bytes() for path in Path(".planloom").glob("planloom.sqlite*"))
    listed = planloom("keys", "list").out + planloom("keys", "list", "--json").out
    assert b"ada" in stored
    for secret in (key, KEY, *tokens):
        assert secret.encode() not in stored
        assert secret not in listed


def test_list_and_revoke_reach_every_owner_unless_one_is_named(planloom):
    ada = planloom("keys", "create", "a", "--owner", "ada", "--json").json
    bo = planloom("keys", "create", "b", "--owner", "bo", "--saved-plans-only", "--json").json
    listed = planloom("keys", "list", "--json").json
    assert [(key["owner"], key["saved_plans_only"]) for key in listed] == [("bo", True), ("ada", False)]
    assert [key["id"] for key in planloom("keys", "list", "--owner", "ada", "--json").json] == [ada["id"]]
    assert planloom("keys", "revoke", bo["id"], "--owner", "ada").status == 2
    revoked = planloom("keys", "revoke", bo["id"], "--json").json
    assert revoked["revoked"]
    assert planloom("keys", "revoke", bo["id"], "--json").json == revoked


def test_a_secret_given_in_place_of_an_id_is_not_repeated(planloom):
    key = planloom("keys", "create", "a", "--json").json["key"]
    result = planloom("keys", "revoke", key)
    assert result.status == 2
    assert "planloom keys list" in result.err
    assert key not in result.err


@pytest.mark.parametrize("name", [" ", "a\nb", "x" * 101])
def test_a_key_needs_a_readable_name(planloom, name):
    assert planloom("keys", "create", name).status == 2
    assert planloom("keys", "list", "--json").json == []


def test_revoking_a_key_ends_it_and_its_sessions_and_no_others(planloom, browser):
    lost, kept = (planloom("keys", "create", name, "--json").json for name in ("lost", "kept"))
    sign_in(browser, lost["key"])
    assert browser.get("/v1/status").json()["name"] == "lost"
    planloom("keys", "revoke", lost["id"])
    assert browser.get("/v1/status").status_code == 401
    assert status(browser, lost["key"]).status_code == 401
    assert sign_in(browser, lost["key"]).status_code == 401
    assert status(browser, kept["key"]).status_code == 200


def test_a_server_of_one_owner_takes_only_that_owners_keys(planloom, engine):
    owners = {"ada": ["--owner", "ada"], "bo": ["--owner", "bo"], "workspace": []}
    made = {name: planloom("keys", "create", name, *flags, "--json").json["key"] for name, flags in owners.items()}
    with serving(engine.as_user("ada")) as client:
        assert status(client, KEY).json()["owner"] == "ada"
        assert [status(client, key).status_code for key in made.values()] == [200, 401, 401]


@pytest.mark.parametrize("header", [b"Bearer", b"Bearer \xff\xfe", KEY.encode(), f"Basic {KEY}".encode()])
def test_a_malformed_key_is_a_401(browser, header):
    response = browser.get("/v1/status", headers={b"authorization": header})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_a_session_stands_for_its_key_until_it_signs_out(planloom, browser):
    key = planloom("keys", "create", "form", "--owner", "ada", "--saved-plans-only", "--json").json["key"]
    response = sign_in(browser, key)
    assert response.json() == {"owner": "ada", "name": "form", "saved_plans_only": True}
    flags = response.headers["set-cookie"].lower().split("; ")
    assert {"httponly", "samesite=strict"} <= set(flags)
    assert "secure" not in flags
    assert browser.get("/v1/plans").status_code == 200
    assert browser.get("/v1/threads").status_code == 403
    assert browser.delete("/v1/session").status_code == 204
    assert not browser.cookies
    assert browser.get("/v1/plans", headers={"cookie": cookie_of(response)}).status_code == 401


def test_signing_in_again_ends_the_last_session(browser):
    first = cookie_of(sign_in(browser))
    sign_in(browser)
    assert browser.get("/v1/status").status_code == 200
    assert browser.get("/v1/status", headers={"cookie": first}).status_code == 401


def test_a_wrong_key_neither_falls_back_on_the_cookie_nor_ends_its_session(browser):
    sign_in(browser)
    assert status(browser, "wrong").status_code == 401
    assert sign_in(browser, "wrong").status_code == 401
    assert browser.get("/v1/status").status_code == 200


def test_a_session_expires_even_if_the_browser_keeps_its_cookie(browser, monkeypatch):
    monkeypatch.setattr(auth, "SESSION_LIFETIME", timedelta(0))
    sign_in(browser)
    assert browser.cookies
    assert "has ended" in browser.get("/v1/status").json()["error"]["message"]


def test_a_session_outlives_a_restart_unless_the_servers_key_changes(engine, monkeypatch):
    headers = {"host": "localhost:1", "origin": "http://localhost:1"}
    with serving(engine) as client:
        headers["cookie"] = cookie_of(sign_in(as_browser(client), **headers))
    with serving(engine) as client:
        assert as_browser(client).get("/v1/status", headers=headers).status_code == 200
    monkeypatch.setattr(server, "KEY", "another-key-for-the-tests")
    with serving(engine) as client:
        assert as_browser(client).get("/v1/status", headers=headers).status_code == 401


def test_two_servers_on_one_host_do_not_sign_each_other_out(tmp_path, browser):
    with Engine(tmp_path / "other") as other, serving(other) as second, httpx2.Client(trust_env=False) as one_jar:
        origins = [str(client.base_url).rstrip("/") for client in (browser, second)]
        for origin in origins:
            one_jar.post(f"{origin}/v1/session", json={"key": KEY}, headers={"origin": origin})
        assert [one_jar.get(f"{origin}/v1/status").status_code for origin in origins] == [200, 200]


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1"},
        {"sec-fetch-site": "same-site"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_another_sites_page_can_neither_sign_in_nor_use_the_cookie(browser, headers):
    assert sign_in(browser, **headers).status_code == 403
    sign_in(browser)
    assert browser.get("/v1/status", headers=headers).status_code == 403
    assert browser.delete("/v1/session", headers=headers).status_code == 403
    assert browser.get("/v1/status", headers={"sec-fetch-site": "same-origin"}).status_code == 200


def test_a_change_by_cookie_needs_an_origin_and_a_read_does_not(browser):
    sign_in(browser)
    del browser.headers["origin"]
    assert browser.get("/v1/status").status_code == 200
    assert browser.delete("/v1/session").status_code == 403
    assert sign_in(browser).status_code == 403


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, 200) for name in ("localhost", "[::1]", "data.EXAMPLE")),
        *((name, 403) for name in ("elsewhere.example", "127.0.0.1.example", "localhost.example")),
    ],
)
def test_a_cookie_works_only_under_a_known_host_name_and_a_key_under_any(browser, name, expected):
    host = f"{name}:{browser.base_url.port}"
    headers = {"host": host, "origin": f"http://{host}"}
    cookie = cookie_of(sign_in(browser))
    by_cookie = browser.get("/v1/status", headers={**headers, "cookie": cookie})
    assert by_cookie.status_code == expected
    assert sign_in(browser, **headers).status_code == expected
    assert browser.get("/v1/status", headers={**headers, "authorization": f"Bearer {KEY}"}).status_code == 200


def test_behind_a_tls_proxy_the_cookie_is_secure_and_a_plain_page_is_another_origin(browser):
    response = sign_in(browser, host="data.example", origin="https://data.example")
    assert "Secure" in response.headers["set-cookie"].split("; ")
    plain = {"host": "data.example", "origin": "http://data.example", "x-forwarded-proto": "https"}
    assert sign_in(browser, **plain).status_code == 403

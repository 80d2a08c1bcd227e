"""Headers, limits on bodies, and what happens before a route is reached."""

import http.client
import json
import threading
from contextlib import closing

import pytest

from planloom import Engine, tool
from planloom.errors import StorageError
from planloom.storage.keys import Keys
from tests.support.server import KEY, serving

KB = 1024
NO_KEY = {"authorization": ""}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; font-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@pytest.fixture
def client(engine):
    with serving(engine, max_body_mb=1 / 64, max_upload_mb=1 / 16) as client:
        yield client


def unfinished(client, method, path, headers, sent=b""):
    """The reply to a request whose body never ends. A server that waits for the rest gives none."""
    with closing(http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)) as connection:
        connection.putrequest(method, path)
        for name, value in {"content-type": "application/json", **headers}.items():
            connection.putheader(name, value)
        connection.endheaders(sent)
        response = connection.getresponse()
        return response.status, json.load(response)["error"]["type"]


def table_of(size):
    return b"n\n" + b"1\n" * (size // 2 - 1)


def fail(*_):
    raise RuntimeError("a fault in /srv/private")


def test_every_kind_of_response_has_the_protective_headers(client, monkeypatch):
    monkeypatch.setattr(Keys, "valid", fail)
    job = client.post("/v1/runs?wait=true", json={"source": "store_text_artifact('t', 'T', '<script>')"}).json()
    responses = [
        (200, client.get("/")),
        (200, client.get("/v1/health")),
        (200, client.get(job["events"])),
        (200, client.get("/v1/artifacts/t/download")),
        (401, client.get("/v1/runs", headers=NO_KEY)),
        (404, client.get("/v1/nothing")),
        (405, client.patch("/v1/runs")),
        (413, client.post("/v1/runs", content=b" " * 20 * KB)),
        (422, client.post("/v1/runs", json=[])),
        (500, client.get("/v1/runs", headers={"authorization": "Bearer other"})),
    ]
    for expected, response in responses:
        assert response.status_code == expected
        assert POLICY in response.headers.get_list("content-security-policy")
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["x-frame-options"] == "DENY"
        assert response.headers["referrer-policy"] == "same-origin"
        assert response.headers["cross-origin-resource-policy"] == "same-origin"
        assert response.headers["cache-control"] == ("no-cache" if response.url.path == "/" else "no-store")


def test_no_other_origin_is_allowed_to_read_a_response(client):
    asking = {"origin": "http://elsewhere.example", "access-control-request-method": "POST"}
    for response in (client.options("/v1/runs", headers=asking), client.get("/v1/health", headers=asking)):
        assert not [name for name in response.headers if name.startswith("access-control")]


def test_a_stranger_learns_nothing_from_a_broken_database(client, monkeypatch):
    def broken(*_):
        raise StorageError("The workspace's database, /srv/private, can't be used.")

    monkeypatch.setattr(Keys, "valid", broken)
    response = client.get("/v1/runs", headers={"authorization": "Bearer other"})
    assert response.status_code == 503
    assert "private" not in response.text


@pytest.mark.parametrize("length", [10, 10**12])
def test_a_request_with_no_key_is_refused_before_its_body_is_read(client, length):
    assert unfinished(client, "POST", "/v1/runs", {"content-length": length}) == (401, "Unauthorized")


@pytest.mark.parametrize(
    ("method", "path", "most"),
    [("POST", "/v1/runs", 16 * KB), ("POST", "/query", 16 * KB), ("PUT", "/v1/artifacts/t?filename=t.csv", 64 * KB)],
)
def test_too_large_a_body_is_refused_without_waiting_for_its_end(client, engine, caplog, method, path, most):
    key = {"authorization": f"Bearer {KEY}"}
    assert unfinished(client, method, path, {**key, "content-length": most + 1}) == (413, "TooLarge")
    chunks = (b"400\r\n" + table_of(KB) + b"\r\n") * (most // KB + 1)
    assert unfinished(client, method, path, {**key, "transfer-encoding": "chunked"}, chunks) == (413, "TooLarge")
    assert client.get("/v1/artifacts").json()["items"] == []
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


@pytest.mark.slow
@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body[:KB], body[KB:]])], ids=["whole", "chunked"])
def test_an_upload_has_its_own_limit_which_is_exact(client, engine, framed):
    assert client.put("/v1/artifacts/t?filename=t.csv", content=framed(table_of(64 * KB))).is_success
    refused = client.put("/v1/artifacts/u?filename=u.csv", content=framed(table_of(64 * KB) + b"1"))
    assert refused.status_code == 413
    assert "--max-upload-mb" in refused.json()["error"]["message"]
    assert [each["identifier"] for each in client.get("/v1/artifacts").json()["items"]] == ["t"]


def test_signing_in_takes_only_a_small_body(engine):
    with serving(engine) as client:
        assert unfinished(client, "POST", "/v1/session", {"content-length": 17 * KB}) == (413, "TooLarge")


def test_events_arrive_as_they_happen_and_stop_when_their_key_is_revoked(planloom):
    released = threading.Event()

    @tool
    def held() -> str:
        """Waits for the test."""
        released.wait(120)
        return "told after the revocation"

    made = planloom("keys", "create", "ada", "--json").json
    with Engine(tools=[held]) as engine, serving(engine) as client:
        key = {"authorization": f"Bearer {made['key']}"}
        job = client.post("/v1/runs", json={"source": "print(held())"}, headers=key).json()
        with client.stream("GET", job["events"], headers=key) as stream:
            lines = stream.iter_lines()
            assert any(line.startswith("data:") for line in lines)
            planloom("keys", "revoke", made["id"])
            released.set()
            assert "told after the revocation" not in "".join(lines)
        assert "told after the revocation" in client.get(job["events"]).text

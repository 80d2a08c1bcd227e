"""Keys that have expired, and keys that are wrong."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from planloom import ForbiddenError
from planloom.engine.internal import Internals
from planloom.interfaces.http import wrong_keys
from planloom.storage import keys
from tests.interfaces.http.test_keys import as_browser, sign_in, status
from tests.support.server import KEY
from tests.support.waiting import until


@pytest.fixture
def waits(monkeypatch):
    """Each wait is noted, and lasts only while `held`."""
    waits = SimpleNamespace(asked=[], held=False, now=0)

    async def sleep(seconds):
        waits.asked.append(seconds)
        while waits.held:
            await asyncio.sleep(0.01)

    monkeypatch.setattr(wrong_keys, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(wrong_keys, "time", SimpleNamespace(monotonic=lambda: waits.now))
    return waits


def test_a_key_expires_with_its_sessions_and_stands_for_nobody_after_that(planloom, engine, client, monkeypatch):
    stored = Internals(engine).keys
    key, secret = stored.create("ada", "laptop", role="sales", expires=datetime.now(UTC) + timedelta(hours=1))
    assert sign_in(as_browser(client), secret).status_code == client.get("/v1/jobs").status_code != 401
    theirs = Internals(engine).with_key(key)._session
    assert theirs.with_present_role().caller.role == "sales"
    monkeypatch.setattr(keys, "timestamp", lambda: key.expires)
    assert "has expired" in status(client, secret).json()["error"]["message"]
    assert (client.get("/v1/jobs").status_code, sign_in(client, secret).status_code) == (401, 401)
    with pytest.raises(ForbiddenError, match="no longer has a key"):
        theirs.with_present_role()


def test_an_expiry_is_a_span_or_a_time_and_is_listed(planloom):
    def expiry(when):
        return datetime.fromisoformat(planloom("keys", "create", "k", "--expires", when, "--json").json["expires"])

    assert abs(expiry("90d") - datetime.now(UTC) - timedelta(days=90)) < timedelta(minutes=1)
    assert expiry("2999-01-31T18:00+02:00") == datetime(2999, 1, 31, 16, tzinfo=UTC)
    assert expiry("2999-02-28") == datetime(2999, 2, 28).astimezone()
    assert "2999-02-28" in planloom("keys", "list").out
    for when in ("", "soon", "90", "-1d", "0d", "2001-01-01", "9" * 30 + "d"):
        assert "--expires" in planloom("keys", "create", "k", f"--expires={when}").err
    assert len(planloom("keys", "list", "--json").json) == 3


def test_wrong_keys_wait_longer_and_longer_whatever_address_they_claim(planloom, client, waits):
    revoked = planloom("keys", "create", "old", "--json").json
    planloom("keys", "revoke", revoked["id"])
    as_browser(client)
    for number in range(4):
        client.headers["x-forwarded-for"] = f"192.0.2.{number}"
        assert status(client, f"guess {number}").status_code == sign_in(client, f"plk_{number}").status_code == 401
        assert [status(client, key).status_code for key in (KEY, revoked["key"])] == [200, 401]
        assert client.get("/v1/status").status_code == 401
    assert waits.asked == [0, 0, 0, 0.125, 0.25, 0.5, 1, 1]
    waits.now += 60
    status(client, "a slip")
    assert waits.asked[-1] == 0


def test_a_flood_of_wrong_keys_locks_nobody_out_and_holds_few_connections(planloom, client, waits):
    valid, waits.held = planloom("keys", "create", "ada", "--json").json["key"], True
    with ThreadPoolExecutor(50) as pool:
        guesses = [pool.submit(status, client, f"guess {number}") for number in range(50)]
        try:
            until(lambda: sum(each.done() for each in guesses) == 42)
            assert [status(client, key).status_code for key in (valid, KEY)] == [200, 200]
            assert sign_in(as_browser(client), valid).status_code == 200
            assert sign_in(client, "another guess").headers["retry-after"] == "1"
        finally:
            waits.held = False
    assert sorted(each.result().status_code for each in guesses) == [401] * 8 + [429] * 42

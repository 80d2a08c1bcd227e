"""Through real nginx and oauth2-proxy, over TLS."""

import subprocess
from uuid import uuid4

import pytest

from tests.interfaces.deploying.page import HOST
from tests.support.server import events_of
from tests.support.terminal import PLANLOOM

pytestmark = [pytest.mark.slow, pytest.mark.own_storage]

FORGED = {
    "x-forwarded-user": "boss@example.com",
    "x-forwarded-groups": "finance",
    "x-auth-request-email": "boss@example.com",
    "x-auth-request-groups": "finance",
    "x-planloom-proxy-secret": "a guess",
}


@pytest.fixture
def script(deployment):
    with deployment.client(authorization=f"Bearer {deployment.secrets['PLANLOOM_API_KEY']}") as client:
        yield client


@pytest.fixture
def sign_in(deployment, provider):
    with deployment.client(origin=f"https://{HOST}") as browser:

        def sign_in(email, *groups):
            provider.person = {"email": email, "groups": groups}
            page = browser.get("/", follow_redirects=True)
            assert (str(page.url), page.status_code, bool(page.history)) == (f"https://{HOST}/", 200, True)
            assert "<title>Planloom" in page.text
            return browser

        yield sign_in


def who(client, **request):
    response = client.get("/v1/status", **request)
    return (response.json()["owner"], response.json()["role"]) if response.is_success else response.status_code


def test_a_person_signs_in_gets_their_role_runs_a_plan_and_signs_out(sign_in):
    browser = sign_in("zoë@example.com", "staff", "sales", "sales-leads")
    assert who(browser) == ("zoë@example.com", "manager")
    run = browser.post("/v1/runs?wait=true", json={"source": "print(6 * 7)"})
    assert (run.json()["result"]["output"], run.json()["result"]["isolation"]) == ("42\n", "kernel")
    assert run.headers["strict-transport-security"]
    assert (
        browser.post("/v1/runs", json={"source": "1"}, headers={"origin": "https://other.example"}).status_code == 403
    )
    browser.get("/oauth2/sign_out")
    assert who(browser) == 401


def test_a_person_in_many_groups_can_sign_in(sign_in):
    assert who(sign_in("cy@example.com", *(str(uuid4()) for _ in range(200)), "sales")) == ("cy@example.com", "sales")


def test_a_person_cannot_choose_their_name_or_their_groups(sign_in):
    browser = sign_in("ada@example.com", "sales")
    assert who(browser, headers=FORGED) == who(browser, headers=[*FORGED.items()] * 2) == ("ada@example.com", "sales")
    browser.cookies.clear()
    assert who(sign_in("bo@example.com"), headers=FORGED) == 403


@pytest.mark.usefixtures("provider")
def test_a_stranger_gets_nowhere_with_headers_of_their_own_even_the_real_secret(deployment):
    forged = FORGED | {"x-planloom-proxy-secret": deployment.secrets["PLANLOOM_PROXY_SECRET"]}
    with deployment.client(**forged) as stranger:
        assert stranger.get("/").status_code == 302
        for claim in ("", "Bearer", "Bearer wrong", "bearer\tx", "Basic Ym9zczo="):
            assert who(stranger, headers={"authorization": claim}) == 401
        assert stranger.get("/oauth2/auth").status_code == 404


def test_a_script_uses_its_key_even_while_others_guess(deployment, script):
    create = [*PLANLOOM, "keys", "create", "nightly", "--role", "robot", "--expires", "1h"]
    key = subprocess.check_output(create, cwd=deployment.folder, text=True).strip()
    guesses = [script.get("/v1/status", headers={"authorization": f"Bearer guess-{number}"}) for number in range(7)]
    assert {guess.json()["error"]["type"] for guess in guesses} == {"Unauthorized"}
    assert guesses[-1].elapsed.total_seconds() >= 1
    assert who(script, headers={**FORGED, "authorization": f"Bearer {key}"}) == ("nightly", "robot")


def test_events_arrive_while_the_run_is_still_going(deployment, script):
    events = events_of(script, script.post("/v1/runs", json={"source": "hold()"}).json())
    assert any(event["type"] == "call_started" for event in events)
    (deployment.folder / "go").touch()
    assert list(events)[-1]["data"]["result"]["status"] == "succeeded"


def test_an_upload_far_past_nginxs_usual_limit_comes_back_whole(sign_in):
    browser = sign_in("dee@example.com", "sales")
    text = "id,note\n" + "".join(f"{number},{'x' * 100}\n" for number in range(1, 50_001))
    for content in (text.encode(), iter([text.encode()])):
        stored = browser.put("/v1/artifacts/big?filename=big.csv", content=content)
        assert stored.json()["row_count"] == 50_000
    assert browser.get("/v1/artifacts/big/download").text.replace('"', "").splitlines() == text.splitlines()

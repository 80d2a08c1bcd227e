"""Every request of the walk again: by each role on its own records, and on those that someone has shared."""

import pytest

from tests.interfaces.http.test_route_walk import ARTIFACT_VIEWS, REQUESTS, each_request
from tests.support.seeded import PRIVATE, Records, seeded_site

pytestmark = pytest.mark.slow

ROLES = {"sales": {"sources": ["sales"], "tools": ["remind", "hang"]}, "manager": {}, "guest": {}, "nobody": {}}
OF_A_SHARED_THREAD = {
    *("GET /v1/threads/{}", "GET /v1/answers/{}", "GET /v1/answers/{}/report"),
    *(f"GET /v1/runs/{{}}{part}" for part in ("", "/output", "/effects", "/report")),
    *(f"GET /v1/artifacts/{{}}{part}" for part in ARTIFACT_VIEWS),
}
OF_A_SHARED_PLAN = {"GET /v1/plans/{}", "GET /v1/plans/{}/versions", "POST /v1/runs", "POST /v1/schedules"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with seeded_site(tmp_path_factory.mktemp("site"), roles=ROLES) as site:
        yield site


def is_opened_by_sharing(request):
    kinds = set(request.kinds)
    if request.route.startswith("GET /v1/artifacts/") and not kinds & {"run", "answer"}:
        return False
    return request.route in OF_A_SHARED_THREAD or (request.route in OF_A_SHARED_PLAN and kinds == {"plan"})


@pytest.mark.parametrize("request_", [each for each in REQUESTS if each.kinds], ids=str)
def test_sharing_opens_only_the_reading_routes_to_only_that_role_until_it_is_taken_back(site, request_):
    owner = Records(site, "ada", in_thread=True, role="sales")
    ids = {kind: owner[kind] for kind in request_.kinds}
    manager, others = site.key("max", role="manager"), [site.key("gus", role="guest"), site.key("bo"), {}]
    if "plan" not in ids:
        others.append(site.key("max", role="manager", saved_plans_only=True))

    def is_refused(key):
        response = request_.send(site.client, key, ids)
        return PRIVATE not in response.text and (response.status_code in (403, 404) or response.json() == {"items": []})

    owner.engine.threads.share(owner.thread, "manager")
    owner.engine.plans.share(owner.plan, "manager")
    assert all(map(is_refused, others))
    if is_opened_by_sharing(request_):
        assert request_.send(site.client, manager, ids).is_success
    else:
        assert is_refused(manager)
    owner.engine.threads.unshare(owner.thread, "manager")
    owner.engine.plans.unshare(owner.plan, "manager")
    assert is_refused(manager)


@each_request
def test_a_role_takes_no_route_away_from_its_own_records(site, request_):
    owner = Records(site, "sam", role="sales")
    response = request_.send(site.client, owner.key, owner)
    assert response.is_success != (request_.route == "GET /v1/audit"), response.text

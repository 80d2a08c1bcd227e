"""A role's sources and tools, and whose rights work goes on with."""

import pandas as pd
import pytest

from planloom import ForbiddenError, SettingsError, ToolError, UsageError, action, tool
from planloom.engine.internal import Internals
from tests.support.seeded import seeded_site

SOURCES = {"shop": pd.DataFrame({"total": [5]}), "payroll": pd.DataFrame({"salary": [9]})}
SALES = {"sources": ["shop"], "tools": ["refund"]}
LATE_READ = "refund()\ntry:\n    print(run_sql('FROM pay' + 'roll'))\nexcept ToolError:\n    print('refused')"


@action
def refund() -> None:
    """Refund an order."""


@tool
def salaries() -> list[int]:
    """List the salaries."""
    return [9]


@pytest.fixture
def team(make_engine):
    return lambda **roles: make_engine(sources=SOURCES, tools=[refund, salaries], roles=roles)


def test_a_role_has_only_its_sources_and_tools(team):
    engine = team(sales=SALES, manager={})
    seller = engine.as_user("ada", role="sales")

    assert seller.sql("FROM shop") == [{"total": 5}]
    with pytest.raises(ToolError):
        seller.sql("FROM payroll")
    assert seller.run("salaries()").status == "failed"
    assert [source.name for source in seller.catalog().sources] == ["shop"]
    for unlimited in (engine, engine.as_user("bo"), engine.as_user("cy", role="manager")):
        assert unlimited.run("print(salaries(), run_sql('FROM payroll'))").output == "[9] [{'salary': 9}]\n"


def test_a_view_can_neither_take_a_role_nor_change_what_its_filters_read(team):
    engine = team(sales=SALES, manager={})
    seller = engine.as_user("ada", role="sales", context={"region": "north"})

    for view in (seller, engine.as_user("ada")):
        with pytest.raises(ForbiddenError, match="can't take one"):
            view.as_user("ada", role="manager")
    with pytest.raises(ForbiddenError, match="context"):
        seller.as_user("ada", context={"region": "south"})
    with pytest.raises(UsageError, match='no source "payroll"'):
        seller.as_user("ada", sources=["payroll"])
    assert seller.as_user("ada", tools=[]).diagnose()["sources"] == ["shop"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"roles": {"sales": {"source": ["shop"]}}}, 'no setting "roles.sales.source"'),
        ({"roles": {"sales": {"hide": "shop.total"}}}, "roles.sales.hide can't be 'shop.total'.*a list"),
        ({"roles": {"ask": {}}}, "can't name a role"),
        ({"roles": {"manager": {}}, "approvals": {"refund": "manger"}}, 'Did you mean "manager"'),
    ],
)
def test_a_rule_of_the_wrong_form_is_refused_at_once(make_engine, settings, said):
    with pytest.raises(SettingsError, match=said):
        make_engine(**settings)


def test_a_role_that_is_unknown_or_names_what_is_unknown_reaches_nothing(team):
    engine = team(sales={"sources": ["shop", "shp"]}, support={"tools": ["refnd"]})

    with pytest.raises(SettingsError, match='Did you mean "sales"'):
        engine.as_user("ada", role="sale")
    with pytest.raises(SettingsError, match='the source "shp"'):
        engine.as_user("ada", role="sales").sql("FROM shop")
    with pytest.raises(SettingsError, match='the tool "refnd"'):
        engine.as_user("ada", role="support").run("salaries()")


@pytest.mark.parametrize(
    ("began", "now", "resumed_as", "output"),
    [
        ({}, SALES, None, "refused\n"),
        (SALES, {}, "sales", "[{'salary': 9}]\n"),
        (SALES, SALES, None, "refused\n"),
        ({}, {}, "junior", "refused\n"),
    ],
)
def test_a_waiting_run_gets_its_owners_present_rights(team, began, now, resumed_as, output):
    run = team(sales=began).as_user("ada", role="sales").run(LATE_READ)

    assert team(sales=now, junior=SALES).as_user("ada", role=resumed_as).approve(run.id).output == output


def test_a_run_whose_action_the_role_has_lost_keeps_waiting(team):
    run = team(sales=SALES).as_user("ada", role="sales").run("refund()")
    later = team(sales={"tools": []}).as_user("ada", role="sales")

    with pytest.raises(UsageError, match='the role "sales" no longer allows'):
        later.approve(run.id)
    assert later.runs.get(run.id).status == "needs_approval"


def test_a_run_whose_role_is_gone_keeps_waiting_and_an_old_one_still_replays(team):
    seller = team(sales=SALES).as_user("ada", role="sales")
    waiting, ended = seller.run("refund()"), seller.run("print(run_sql('FROM shop'))")
    later = team().as_user("ada")

    with pytest.raises(SettingsError, match='no role "sales"'):
        later.approve(waiting.id)
    assert later.runs.get(waiting.id).status == "needs_approval"
    assert later.replay(ended.id).output == ended.output


def test_a_role_that_came_with_a_key_lasts_as_long_as_a_key_does(team):
    engine = team(sales=SALES, manager={})
    keys = Internals(engine).keys
    first, _ = keys.create("ada", "ada", role="manager")
    access = Internals(engine).with_key(first)._session.access()
    second, _ = keys.create("ada", "ada", role="sales")
    keys.create("ada", "ada")

    assert engine._session.acting_for("ada", access).caller.role == "manager"
    keys.revoke("ada", first.id)
    assert engine._session.acting_for("ada", access).sources.names == ("shop",)
    keys.revoke("ada", second.id)
    with pytest.raises(ForbiddenError, match="no longer has a key"):
        engine._session.acting_for("ada", access)


def test_a_keys_role_holds_in_its_requests_and_its_jobs(tmp_path):
    with seeded_site(tmp_path, roles={"guest": {"sources": []}}) as site:
        guest, stale = site.key("ada", role="guest"), site.key("bo", role="removed")
        body = {"source": "print(run_sql('FROM sal' + 'es'))"}

        status = site.client.get("/v1/status", headers=guest).json()
        assert (status["role"], status["sources"]) == ("guest", [])
        assert site.client.post("/v1/runs?wait=true", json=body, headers=guest).json()["result"]["status"] == "failed"
        refused = site.client.post("/v1/runs?wait=true", json=body, headers=stale)
        assert 'no role \\"removed\\"' in refused.text

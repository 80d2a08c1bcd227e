"""The console behind a proxy that signs people in. The browser is made to add the proxy's headers itself."""

import pytest
from playwright.sync_api import expect

from planloom.interfaces.http.limits import Proxy
from tests.support.server import PROXY_SECRET, from_proxy, serving


@pytest.fixture
def behind_proxy(console, make_engine):
    engine = make_engine(roles={"sales": {}})
    console.client = console._servers.enter_context(serving(engine, proxy=Proxy(PROXY_SECRET)))

    def sign_in(user, groups):
        console.page.set_extra_http_headers({name.decode(): text.decode() for name, text in from_proxy(user, groups)})

    return sign_in


def test_a_person_is_signed_in_without_a_key_and_again_when_the_proxys_session_ends(console, page, behind_proxy):
    behind_proxy("<b>ada</b>@example.com", "sales")
    console.visit("/")
    expect(page.locator(".who")).to_contain_text("<b>ada</b>@example.comRole: sales")
    expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
    console.look("single-sign-on")
    console.expect_refusal(401)
    page.set_extra_http_headers({})
    console.visit("/plans")
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    expect(page.get_by_label("Key")).to_have_count(0)
    behind_proxy("ada@example.com", "sales")
    console.press("Sign in")
    expect(page.get_by_role("heading", name="Saved plans", exact=True)).to_be_visible()


def test_a_person_in_no_role_is_told_so(console, page, behind_proxy):
    console.expect_refusal(403)
    behind_proxy("bo@example.com", "staff")
    console.visit("/")
    expect(page.locator("main")).to_contain_text("You can't sign in")
    expect(page.locator("main")).to_contain_text("none of your groups has a role here")
    console.look("no-role")

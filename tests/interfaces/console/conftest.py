"""The console is driven as a person drives it: in Chromium, against the real server. Any console error fails a test."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.interfaces.console.browsing import PATIENCE_SECONDS, Planner, address_of, chromium, sign_in
from tests.support.mailbox import Mailbox
from tests.support.server import serving

# Chromium logs each refused request as an error. A test that means to cause one says so with `expect_refusal`.
REFUSAL = "Failed to load resource"


@pytest.fixture(scope="module")
def running_chromium():
    """No wider than a module: its event loop would break the other tests of this thread that call asyncio.run."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def planner():
    scripted = Planner()
    yield scripted
    scripted.may_reply.set()


@pytest.fixture
def mailbox():
    return Mailbox()


class Console:
    def __init__(self, page, make_engine, servers):
        self.page, self._make_engine, self._servers = page, make_engine, servers
        self.errors, self._refusals = [], []
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def serve(self, **arguments):
        sources = {"sales": "sales.csv"}
        self.engine = self._make_engine(**{"sources": sources, "router": False, **arguments})
        self.client = self._servers.enter_context(serving(self.engine))
        return self.engine

    def start(self, **arguments):
        """Serves an Engine, and signs in."""
        self.serve(**arguments)
        sign_in(self.page, self.client)
        return self.engine

    def visit(self, route):
        self.page.goto(address_of(self.client, route))

    def press(self, name):
        """Clicks the button, or the link, with this name. One in a dialog comes before the page's."""
        found = self.page.get_by_role("button", name=name, exact=True)
        found.or_(self.page.get_by_role("link", name=name, exact=True)).last.click()

    def ask(self, question):
        self.page.locator(".composer textarea").fill(question)
        self.page.keyboard.press("Enter")

    def look(self, name):
        """Checks that the page fits a desk's window and a phone's. With SCREENSHOTS set, saves both in that folder."""
        before = self.page.viewport_size
        for width in (1280, 390):
            self.page.set_viewport_size({"width": width, "height": 800})
            if folder := os.environ.get("SCREENSHOTS"):
                self.page.wait_for_timeout(100 + 3000 * self.page.locator(".chart").count())
                self.page.screenshot(path=Path(folder, f"{name}-{width}.png"))
            assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"too wide at {width}"
        self.page.set_viewport_size(before)

    def expect_refusal(self, text):
        self._refusals.append(str(text))

    def unexpected_errors(self):
        return [each for each in self.errors if not (REFUSAL in each and any(text in each for text in self._refusals))]


@pytest.fixture
def console(running_chromium, make_engine):
    # The browser goes first, so that it never sees its server stop.
    with ExitStack() as servers, running_chromium.new_context() as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        driven = Console(context.new_page(), make_engine, servers)
        yield driven
        assert driven.unexpected_errors() == []


@pytest.fixture
def page(console):
    return console.page

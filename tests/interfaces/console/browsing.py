"""Real Chromium, which can reach nothing but 127.0.0.1, and a planner whose replies are scripted."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program
from tests.support.scripted import Script
from tests.support.server import KEY

PATIENCE_SECONDS = 60
SEND_FIVE = '"""Remind them."""\n# %% Send\nfor name in "abcde":\n    send(name, {"subject": "Due"})\n'
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium():
    """While this is open, Playwright keeps an event loop running in this thread."""
    executable = program("chromium")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable, args=FLAGS) as browser:
        yield browser


def address_of(client, route=""):
    return f"{str(client.base_url).rstrip('/')}/#{route}"


def sign_in(page, client, key=KEY):
    page.goto(address_of(client, f"key={key}"))
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()


class Planner(Script):
    """Waits while `may_reply` is clear."""

    def __init__(self, classify=lambda prompt: "bug"):
        super().__init__(id="scripted", classify=lambda request: classify(request.prompt))
        self.may_reply = threading.Event()
        self.may_reply.set()

    def will(self, **replies):
        """`will(plan=..., answer=...)` adds a reply with each tag."""
        self(*(f"<{tag}>{text}</{tag}>" for tag, text in replies.items()))

    def next_reply(self):
        self.may_reply.wait(PATIENCE_SECONDS)
        return super().next_reply()


@contextmanager
def second_tab(page):
    """The same address in another tab of the same session."""
    with page.context.new_page() as other:
        other.goto(page.url)
        yield other


def done(page):
    return page.get_by_role("list", name="What was done").get_by_role("listitem")


def waiting(page):
    return page.get_by_role("list", name="Actions").get_by_role("listitem")

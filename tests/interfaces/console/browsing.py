"""Real Chromium, which can reach nothing but 127.0.0.1, and a planner whose replies are scripted."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from planloom import FunctionModel
from tests.support.programs import program
from tests.support.server import KEY

PATIENCE_SECONDS = 60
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


class Planner:
    """Gives its `replies` in order, and keeps the `prompts`. It waits while `may_reply` is clear."""

    def __init__(self, classify=lambda prompt: "bug"):
        self.replies, self.prompts, self.may_reply = [], [], threading.Event()
        self.may_reply.set()
        self._classify = classify
        self.model = FunctionModel(self._reply, id="scripted")

    def will(self, **replies):
        """`will(plan=..., answer=...)` adds a reply with each tag."""
        self.replies += [f"<{tag}>{text}</{tag}>" for tag, text in replies.items()]

    def _reply(self, request):
        if request.purpose == "classify":
            return self._classify(request.prompt)
        self.prompts.append(request.prompt)
        self.may_reply.wait(PATIENCE_SECONDS)
        return self.replies.pop(0)

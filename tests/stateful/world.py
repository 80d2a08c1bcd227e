"""The outside world: invoices that plans query, and a ledger of every effect. As files, they outlive a kill."""

import json
import re
import sqlite3
import threading
from contextlib import closing
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from planloom import FunctionModel, ToolContext, action, tool

INVOICES = ("1", "2", "3")
_request = ContextVar("request", default=None)


class Effect(NamedTuple):
    """One action that really happened. `was_due` is whether its invoice, if it has one, was unpaid then."""

    run_id: str
    name: str
    arguments: dict
    was_due: bool
    # It landed after its time-out, when the call that began it had returned.
    is_late: bool = False


def identity(name, arguments):
    """What must not happen twice. A `reference`, such as the time or a UUID, doesn't make it another effect."""
    return arguments["intent"], name, arguments["to"], arguments["text"]


def receipt(arguments):
    return f"receipt for {arguments['to']}"


class World:
    """`moment` is called at each point inside an action. `mishaps` and `drafts` are by intent."""

    def __init__(self, folder: Path):
        self._ledger, self._met, self.database = folder / "ledger", folder / "met", folder / "shop.sqlite"
        self.tools = [self.mail, self.charge, self.collect, self.wire, self.notify, self.look]
        self.model = FunctionModel(self._reply)
        self._sql("CREATE TABLE invoices (id TEXT, paid INTEGER)")
        self._lock, self._open, self.hanging = threading.Lock(), None, []
        self.reset()

    def reset(self):
        self.release()
        self.moment, self.mishaps, self.drafts = lambda: None, {}, {}
        self._ledger.write_text("")
        self._met.write_text("")
        self._sql("DELETE FROM invoices")
        self._sql("INSERT INTO invoices VALUES (?, 0), (?, 0), (?, 1)", *INVOICES)

    def __enter__(self):
        """Around a call of the Engine. An action that Ctrl-C left behind can't land after the ledger has been read."""
        self._open = object()
        _request.set(self._open)

    def __exit__(self, *exception):
        with self._lock:
            self._open = None

    def release(self):
        """Lets the actions that hang take effect. Gives whether there were any."""
        with self._lock:
            released, self.hanging = self.hanging, []
        for may_go_on, has_landed in released:
            may_go_on.set()
            has_landed.wait()
        return bool(released)

    def effects(self):
        return [Effect(*json.loads(line)) for line in self._ledger.read_text().splitlines()]

    def due(self):
        return {invoice for (invoice,) in self._sql("SELECT id FROM invoices WHERE NOT paid")}

    def set_paid(self, invoice, paid):
        self._sql("UPDATE invoices SET paid = ? WHERE id = ?", paid, invoice)

    @action
    def mail(self, ctx: ToolContext, intent: str, to: str, text: str, reference: str) -> str:
        """Send a mail."""
        return self._act(ctx, "mail", intent=intent, to=to, text=text, reference=reference)

    @action
    def charge(self, ctx: ToolContext, intent: str, to: str, text: str, reference: str) -> None:
        """Charge an invoice, which stays unpaid for now."""
        self._act(ctx, "charge", intent=intent, to=to, text=text, reference=reference)

    @action
    def collect(self, ctx: ToolContext, intent: str, to: str, text: str, reference: str) -> None:
        """Charge an invoice and mark it as paid, which changes what the plan's own query gives."""
        self._act(ctx, "collect", intent=intent, to=to, text=text, reference=reference)

    @action
    def notify(self, ctx: ToolContext, intent: str, to: str, text: str, reference: str) -> None:
        """Tell the team of another action. It may be for someone else to approve."""
        self._act(ctx, "notify", intent=intent, to=to, text=text, reference=reference)

    @action(timeout=0.25)
    def wire(self, ctx: ToolContext, intent: str, to: str, text: str, reference: str) -> None:
        """Send money. An intent's first transfer outlasts the time-out, and lands at `release`."""
        arguments = {"intent": intent, "to": to, "text": text, "reference": reference}
        may_go_on, has_landed = threading.Event(), threading.Event()
        with self._lock:
            if hangs := _request.get() is self._open and self._is_first(f"wire-{intent}"):
                self.hanging.append((may_go_on, has_landed))
        if not hangs:
            self._act(ctx, "wire", **arguments)
            return
        may_go_on.wait()
        self._write(Effect(ctx.run_id, "wire", arguments, was_due=True, is_late=True))
        has_landed.set()

    @tool
    def look(self, intent: str) -> str:
        """Read from a service that is down at first."""
        if self._is_first(f"look-{intent}"):
            raise RuntimeError("The service is down.")
        return "up"

    def _act(self, ctx, name, **arguments):
        to, mishap = self.mishaps.get(arguments["intent"], (None, None))
        mishap = mishap if to == arguments["to"] and self._is_first(f"act-{arguments['intent']}") else None
        self.moment()
        if mishap in ("is refused", "breaks off before"):
            raise ValueError("Refused.") if mishap == "is refused" else SystemExit
        with self._lock:
            if _request.get() is not self._open:
                raise SystemExit
            to = arguments["to"]
            self._write(Effect(ctx.run_id, name, arguments, was_due=to not in INVOICES or to in self.due()))
            if name == "collect":
                self.set_paid(to, True)
        self.moment()
        if mishap:
            raise ConnectionResetError if mishap == "loses its reply" else SystemExit
        return receipt(arguments)

    def _write(self, effect):
        with self._ledger.open("a") as ledger:
            ledger.write(json.dumps(effect) + "\n")

    def _is_first(self, name):
        if name in self._met.read_text().split():
            return False
        with self._met.open("a") as met:
            met.write(name + "\n")
        return True

    def _reply(self, request):
        """The planner gives an intent's drafts in turn, until one succeeds. A summary is never the same twice."""
        if request.purpose == "summarize":
            return f"Greeting {uuid4().hex[:8]}."
        intent = re.search(r"intent-\d+", request.prompt)
        seen = max(map(int, re.findall(r"Draft (\d+)\.", request.prompt)), default=0)
        drafts = self.drafts.get(intent and intent[0], [])
        if "It succeeded" in request.prompt or seen >= len(drafts):
            return "<answer>That is all.</answer>"
        return f"<plan>\n{drafts[seen]}</plan>"

    def _sql(self, statement, *values):
        with closing(sqlite3.connect(self.database, isolation_level=None, timeout=60)) as connection:
            return connection.execute(statement, values).fetchall()

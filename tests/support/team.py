"""A shop whose refunds need a manager, with actions that note what was made, and for whom."""

import sqlite3
from contextlib import closing

from planloom import Source, ToolContext, action, tool

SECRET = "not-for-the-approver"
ROLES = {"sales": {}, "manager": {}, "finance": {}}
RULES = {"post": "allow", "refund": "manager", "pay": "finance"}
REFUNDS = f'''"""Refund the damaged orders."""
# %% Find them
rows = run_sql("SELECT * FROM orders WHERE damaged ORDER BY id", source="shop")
print(rows, look_up(), "{SECRET}")
store_table_artifact("damaged", "Damaged", rows)
# %% Refund them
for row in rows:
    print(refund(row["id"]))
'''


class Shop:
    """`made` holds each action's name and argument. An action that is named in `breaks` is broken off once."""

    def __init__(self, folder):
        self.made, self.contexts, self.breaks, self._file = [], [], set(), folder / "shop.sqlite"
        self.sql("CREATE TABLE orders (id INTEGER, damaged INTEGER, note TEXT)")
        self.sql(f"INSERT INTO orders VALUES (1, 1, '{SECRET}'), (2, 1, '{SECRET}'), (3, 0, '{SECRET}')")

    def arguments(self, **more):
        tools = [self.refund, self.pay, self.post, self.mail, self.look_up]
        sources = {"shop": Source(self._file, writable=True)}
        return {"sources": sources, "tools": tools, "roles": ROLES, "approvals": RULES, "router": False, **more}

    def sql(self, statement):
        with closing(sqlite3.connect(self._file, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    @action
    def refund(self, ctx: ToolContext, order: int) -> str:
        """Refund an order."""
        self.contexts.append(ctx)
        return self._make("refund", order)

    @action
    def pay(self, order: int) -> None:
        """Pay a supplier."""
        self._make("pay", order)

    @action
    def post(self, text: str) -> None:
        """Post to the team's chat."""
        self._make("post", text)

    @action
    def mail(self, text: str) -> None:
        """Mail the customer."""
        self._make("mail", text)

    @tool
    def look_up(self, fail: bool = False) -> str:
        """Look something up."""
        if fail:
            raise ValueError(SECRET)
        return SECRET

    def _make(self, name, argument):
        if name in self.breaks:
            self.breaks.remove(name)
            raise SystemExit
        self.made.append((name, argument))
        return f"receipt {SECRET}"

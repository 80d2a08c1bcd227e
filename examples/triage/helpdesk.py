"""The service's own tickets, and the functions through which plans reach them.

The team comes from `ToolContext`, which a plan can neither see nor set, so no plan reaches another team's tickets.
"""

import csv
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from planloom import ToolContext, action, tool


@dataclass(frozen=True)
class Ticket:
    id: str
    text: str
    status: str


class Helpdesk:
    def __init__(self, database: Path) -> None:
        self.database = database
        self._execute("CREATE TABLE IF NOT EXISTS tickets (id PRIMARY KEY, team, text, status)")
        with Path(__file__).with_name("tickets.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                self._execute("INSERT OR IGNORE INTO tickets VALUES (?, ?, ?, 'open')", *row.values())

    def tickets(self, team: str) -> list[Ticket]:
        rows = self._execute("SELECT id, text, status FROM tickets WHERE team = ? ORDER BY id", team)
        return [Ticket(*row) for row in rows]

    @tool
    def open_tickets(self, context: ToolContext) -> list[Ticket]:
        """Return the team's open tickets."""
        return [ticket for ticket in self.tickets(context.owner) if ticket.status == "open"]

    @action
    def escalate_ticket(self, ticket: str, context: ToolContext) -> None:
        """Hand a ticket to the engineers on call."""
        self._set_status(context.owner, ticket, "escalated")

    @action
    def close_ticket(self, ticket: str, context: ToolContext) -> None:
        """Close a ticket that needs no more work."""
        self._set_status(context.owner, ticket, "closed")

    def _set_status(self, team: str, ticket: str, status: str) -> None:
        # An approval may come days after the triage, so only a ticket that is still open changes. Repeating a change
        # is harmless, which lets the service settle a run that died here.
        query = "UPDATE tickets SET status = ? WHERE team = ? AND id = ? AND status IN ('open', ?) RETURNING id"
        if not self._execute(query, status, team, ticket, status):
            raise LookupError(f"{team} has no open ticket {ticket}.")

    def _execute(self, query: str, *values: str) -> list[tuple[str, ...]]:
        # Each run calls its tools from a thread of its own, so they can't share a connection.
        with closing(sqlite3.connect(self.database)) as connection, connection:
            return connection.execute(query, values).fetchall()

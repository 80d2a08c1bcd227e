"""Synthetic support tickets and billing records, with the exact answer to "which are the most urgent?".

Tickets and comments go in one database; projects, plan changes and invoices in another. The only link between them
is a project's id in a ticket's free text, sometimes beside a decoy. The same size and seed give the same data.
"""

import random
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from fractions import Fraction
from pathlib import Path

QUESTION = "Which five open support tickets are the most urgent?"
RULES = """\
Each support ticket is about one project in billing. The project's id is somewhere in the ticket's body or comments.
Other ids of the same shape may appear there too: only one that exists in billing is a project.
A ticket is about downtime, instability, performance, billing, a feature request or a how-to question.
The first three are production issues, in falling order of severity.
A project's plan tier is that of its latest plan change. From highest to lowest: enterprise, business, starter, free.
A project's average monthly revenue is the mean of its invoices, or 0 if it has none.
Urgency: production issues come first, by plan tier and then by severity. The rest follow, by average monthly revenue.
Among ties, the older ticket comes first.
"""

TIERS = ("enterprise", "business", "starter", "free")
PRODUCTION = ("downtime", "instability", "performance")

_MONTHLY_DOLLARS = {"enterprise": (4000, 9000), "business": (600, 1500), "starter": (40, 120)}
_LAST_MOMENT = datetime(2026, 6, 30, 18)
_MONTHS = [date(2026, month, 1) for month in range(1, 7)]
_NAME_STARTS = ("Amber", "Basalt", "Cobalt", "Delta", "Ember", "Fjord", "Garnet", "Harbor", "Indigo", "Juniper")
_NAME_ENDS = ("Freight", "Clinic", "Market", "Studio", "Ledger", "Travel", "Foods", "Energy")
WORDINGS = {
    "downtime": (
        ("Nothing is responding", "Every request has failed for the past hour and our customers can't get in at all."),
        ("Production unreachable", "Our live site went dark this morning and it still hasn't come back."),
        ("503 on all endpoints", "The whole API is unavailable. We are completely offline."),
        ("Service stopped", "The server stopped after last night's maintenance and won't start again."),
    ),
    "instability": (
        ("Random disconnects", "Connections drop every so often, then recover by themselves a minute later."),
        ("Some requests fail", "About one call in ten returns an error, and the same call works when retried."),
        ("Keeps restarting", "The instance crashes and comes back several times a day, with no pattern."),
        ("On and off since Monday", "It works, then throws errors for a moment, then works again."),
    ),
    "performance": (
        ("Queries take ages", "A report that used to load in a second now needs half a minute."),
        ("Response times have tripled", "Everything still works, but each page is noticeably sluggish."),
        ("Lag at peak hours", "Around noon our calls take eight seconds to complete instead of one."),
        ("Exports are crawling", "The nightly job finishes, but it takes four times as long as it did."),
    ),
    "billing": (
        ("Charged twice", "Our card statement shows two payments for last month. Please return one."),
        ("Wrong company details", "The receipt has our old address and tax number. Can you reissue it?"),
        ("Higher amount than agreed", "We were promised a discount, but paid the full price this month."),
        ("Credit for last spring", "After the outage in spring we were offered a refund, and it isn't on our bill."),
    ),
    "feature request": (
        ("Dark theme", "It would be lovely if the console had a dark mode one day."),
        ("Single sign-on", "Please consider adding support for our identity provider."),
        ("An idea for alerts", "We wish you offered a weekly summary by email. Is that on the roadmap?"),
        ("Scheduled exports", "Our team would love a new option to export on a timer."),
    ),
    "how-to question": (
        ("Inviting a colleague", "Where in the settings can I add another member to our team?"),
        ("Rotating keys", "What are the steps to replace an API key? I couldn't find a guide."),
        ("Custom domain", "Could you explain how to point our own domain at the app?"),
        ("Restoring a backup", "Nothing is wrong, I'd just like to learn the way to restore a snapshot."),
    ),
}
_MENTIONS = ("Our project is {}.", "This concerns {}.", "Project: {}", "You'll find us under {}.")
_DECOYS = ("Our own reference is {}.", "The trace id is {}.", "We had a trial once, {}, since deleted.")


@dataclass(frozen=True)
class Project:
    id: str
    name: str
    plan_changes: tuple[tuple[date, str], ...]
    invoices: tuple[tuple[date, int], ...]

    @property
    def tier(self) -> str:
        return max(self.plan_changes)[1]

    @property
    def monthly_revenue(self) -> Fraction:
        return Fraction(sum(dollars for _, dollars in self.invoices), len(self.invoices) or 1)


@dataclass(frozen=True)
class Ticket:
    """`category` and `project` are the ground truth, and are not written to the database."""

    id: int
    subject: str
    body: str
    comments: tuple[tuple[str, str], ...]
    status: str
    created: datetime
    category: str
    project: Project


@dataclass(frozen=True)
class Helpdesk:
    tickets: tuple[Ticket, ...]
    projects: tuple[Project, ...]

    def ranking(self) -> list[Ticket]:
        """The open tickets, most urgent first, by `RULES`."""
        return sorted((ticket for ticket in self.tickets if ticket.status == "open"), key=_urgency)

    def write_support(self, path: Path) -> None:
        tickets = [(t.id, t.subject, t.body, t.status, str(t.created)) for t in self.tickets]
        comments = [(t.id, author, body) for t in self.tickets for author, body in t.comments]
        _write(
            path,
            tickets=("id INTEGER PRIMARY KEY, subject TEXT, body TEXT, status TEXT, created_at TEXT", tickets),
            comments=(
                "id INTEGER PRIMARY KEY, ticket_id INTEGER REFERENCES tickets (id), author TEXT, body TEXT",
                [(number, *comment) for number, comment in enumerate(comments, 1)],
            ),
        )

    def write_billing(self, path: Path) -> None:
        changes = [(p.id, str(day), tier) for p in self.projects for day, tier in p.plan_changes]
        invoices = [(p.id, str(month), dollars) for p in self.projects for month, dollars in p.invoices]
        project = "project_id TEXT REFERENCES projects (id)"
        _write(
            path,
            projects=("id TEXT PRIMARY KEY, name TEXT", [(p.id, p.name) for p in self.projects]),
            plan_changes=(f"{project}, changed_on TEXT, tier TEXT", changes),
            invoices=(f"{project}, month TEXT, dollars INTEGER", invoices),
        )


def generate(size: int, *, seed: int) -> Helpdesk:
    """`size` open tickets, and a quarter as many closed ones."""
    chance = random.Random(seed)
    total, project_count = size + size // 4, max(4, size // 2)
    ids = [f"{number:08x}" for number in chance.sample(range(0xA0000000, 1 << 32), project_count + total)]
    projects = [_project(chance, project_id) for project_id in ids[:project_count]]
    # No two tickets are of one age, so the ranking has no ties.
    ages = chance.sample(range(14 * 24 * 3600), total)
    closed = set(chance.sample(range(total), total - size))
    tickets = []
    for index, (age, decoy) in enumerate(zip(ages, ids[project_count:], strict=True)):
        category, project = chance.choice(list(WORDINGS)), chance.choice(projects)
        subject, complaint = chance.choice(WORDINGS[category])
        body, comments = _conversation(chance, complaint, project.id, decoy)
        status, created = "closed" if index in closed else "open", _LAST_MOMENT - timedelta(seconds=age)
        tickets.append(Ticket(1001 + index, subject, body, comments, status, created, category, project))
    return Helpdesk(tuple(tickets), tuple(projects))


def _urgency(ticket: Ticket) -> tuple[int, Fraction | int, int, datetime]:
    if ticket.category in PRODUCTION:
        return 0, TIERS.index(ticket.project.tier), PRODUCTION.index(ticket.category), ticket.created
    return 1, -ticket.project.monthly_revenue, 0, ticket.created


def _project(chance: random.Random, project_id: str) -> Project:
    days = [_MONTHS[0], *chance.sample(_MONTHS[1:], chance.randint(0, 2))]
    changes = tuple(zip(days, chance.sample(TIERS, len(days)), strict=True))
    tiers = {month: max(change for change in changes if change[0] <= month)[1] for month in _MONTHS}
    invoices = tuple(
        (month, chance.randint(*_MONTHLY_DOLLARS[tier])) for month, tier in tiers.items() if tier != "free"
    )
    return Project(project_id, f"{chance.choice(_NAME_STARTS)} {chance.choice(_NAME_ENDS)}", changes, invoices)


def _conversation(
    chance: random.Random, complaint: str, project_id: str, decoy: str
) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A ticket's body and its comments. One or the other names the project."""
    mentions = [chance.choice(_MENTIONS).format(project_id)]
    if chance.random() < 0.3:
        mentions.insert(chance.randint(0, 1), chance.choice(_DECOYS).format(decoy))
    if chance.random() < 0.3:
        return complaint, (("support", "Which project is this about?"), ("customer", " ".join(mentions)))
    return " ".join([complaint, *mentions]), ()


def _write(path: Path, **tables: tuple[str, Iterable[tuple[object, ...]]]) -> None:
    with closing(sqlite3.connect(path)) as database, database:
        for name, (columns, rows) in tables.items():
            database.execute(f"CREATE TABLE {name} ({columns})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' for _ in columns.split(','))})", rows)

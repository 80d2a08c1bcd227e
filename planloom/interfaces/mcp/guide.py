"""What the assistant is told before it plans: how to write a plan, and what the sources hold.

The rules, the functions and the signatures are the planner's own prompt. Only what differs here is written here: how
a plan is handed over, that each run is a new intent, and who approves.
"""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from planloom.data.catalog import Catalog
from planloom.data.catalog.describe import describe
from planloom.engine.internal import render
from planloom.interfaces.mcp.connection import Connection
from planloom.interfaces.mcp.text import CEILING, data, joined, section
from planloom.text_budget import clip, leading, most_relevant, relevant_rules

_TABLES = 14_000

_ROLE = """\
Planloom answers questions about the user's data, and carries out tasks on it. You are its planner: you write a \
Python program, the plan, which a sandbox runs. The data stays there. You see only descriptions, previews and what a \
plan prints, so every fact that you report must come from a plan that ran."""

_METHOD = """\
1. Call get_guide once, for how plans are written and the functions that they can call.
2. Call get_catalog with the user's question, for the tables, the joins and the user's own definitions. list_plans \
shows whether a saved plan does the job already.
3. Call run_plan, and answer from its result. read_artifact pages through a long one."""

_ACTIONS = """\
An action is a function that changes something. Call one only when the user has asked for that change, and only on \
what they meant. Do the reading and deciding first, store the list of what will be changed, and act in the last step. \
Actions are never rolled back, and each run_plan is a new run that makes its actions afresh: when you repair a plan \
that has already acted, leave out what has happened. If actions are rejected or denied, don't seek another way to the \
same effect."""

_POLICIES = {
    "ask": "A run pauses before it acts, until a person approves it in a terminal or the console. You can't approve, "
    "and must not run their command for them.",
    "allow": "Actions are made at once, with no approval, so be sure that the user wants them before you run a plan.",
    "deny": "Actions are turned off: a plan that calls one fails.",
}

_ANSWERS = """\
An empty result, a zero, a suspiciously large total or a warning usually means a wrong filter value or join: find out \
with another plan before you report it. Give only figures that an output or a preview shows, and don't count or add \
up a partial preview. State the assumptions that matter, and exactly which actions did and did not happen."""

_LOCAL = """\
No model is configured for the primitives. primitives_classify uses a small embedded model, which matches inputs to \
the categories' descriptions and examples; primitives_extract, primitives_summarize and primitives_match fail."""


def instructions(connection: Connection) -> str:
    return joined(_ROLE, _METHOD, _policy(connection), _data_rule())


def _policy(connection: Connection) -> str:
    has_rules = connection.actions != "deny" and connection.engine.settings.approvals
    rules = connection.internals.description.approval_rules() if has_rules else ""
    return _POLICIES[connection.actions] + f" These have rules of their own: {rules}" * bool(rules)


def guide(connection: Connection, query: str) -> str:
    workspace = connection.internals.description
    terms = {"tools": [], **workspace.guide_terms()}
    head = joined(
        _ROLE,
        render("rules.jinja", opening="```python", closing="```", **terms),
        section("Primitives here", _LOCAL if connection.internals.models.fast_is_embedded else ""),
    )
    tail = joined(section("Actions", f"{_ACTIONS} {_policy(connection)}"), section("Answers", _ANSWERS), _data_rule())
    return joined(head, _tools(connection, query, CEILING - len(head) - len(tail) - 400), tail)


def catalog(connection: Connection, query: str, tables: Sequence[str], refresh: bool) -> str:
    known, topic = connection.engine.catalog(refresh=refresh), " ".join([query, *tables])
    described = _named(known, tables, query) if tables else known.describe(query, _TABLES)
    folders = connection.internals.description.folders(topic, 2_000)
    chosen = relevant_rules(connection.internals.description.notes(), topic, 6_000, "notes")
    advice = "Row counts and values may be stale or partial: use them to plan, not to answer."
    if not known.sources:
        advice = (
            "The user declares sources in the workspace's planloom.toml, or with --source, then restarts the server."
        )
    elif "Left out for lack of room" in described or " more columns" in described:
        advice += " For what was left out, call again with `tables`, or with other words in `query`."
    zone = connection.engine.settings.timezone
    return joined(
        section("Sources", data(joined(described.strip(), folders, leading(known.warnings, 500, "warnings")), 17_000)),
        advice,
        f"Today is {datetime.now(ZoneInfo(zone)):%A %Y-%m-%d} in the plans' time zone, {zone}.",
        section("The user's notes", chosen and f"Their definitions and rules hold over your assumptions.\n\n{chosen}"),
    )


def _data_rule() -> str:
    return render("data.jinja", place="a result")


def _tools(connection: Connection, query: str, budget: int) -> str:
    signatures = [f"{stub}\n" for stub in connection.internals.description.tools().values()]
    if not signatures:
        return ""
    about = "These are globals in a plan too. Their results are plain values: an object comes as a dict."
    if len("\n".join(signatures)) > budget:
        about += " There are too many to list: for others, call get_guide again with their subject as `query`."
    return section("Tools", joined(about, most_relevant(signatures, query, budget, "tools").rstrip()))


def _named(known: Catalog, names: Sequence[str], query: str) -> str:
    """These tables, those on the way between them, and their links to the rest."""
    path = known.join_path(names)
    everything = {table.sql_name: table for source in known.sources for table in source.tables}
    wanted = sorted([*path.tables, *path.unreachable], key=lambda name: name in path.bridges)
    outward = [link.condition for link in known.relationships if (link.table in wanted) != (link.target in wanted)]
    return joined(
        describe(
            known.sources,
            known.relationships,
            [everything[name] for name in wanted],
            path,
            query,
            _TABLES - 2_000,
            len(wanted),
        ).text,
        clip(f"No known link leads from {path.start} to {', '.join(path.unreachable)}.", 400) * bool(path.unreachable),
        f"Joins to other tables:\n{leading(outward, 1_500, 'joins')}" * bool(outward),
    )

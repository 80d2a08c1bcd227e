"""What is in force, and what is wrong with it. Nothing here calls a model or sends a message."""

from typing import Any

from planloom.data.access.rules import RoleRules, marks_in
from planloom.engine.execution.run_config import library_versions
from planloom.engine.roles import require_declared
from planloom.engine.session import Session
from planloom.errors import SettingsError
from planloom.sandbox import has_stats


def diagnosis(session: Session) -> dict[str, Any]:
    may_read_all = session.caller.role is None and session.caller.sources is None
    return in_force(session) | (problems(session) if may_read_all else {})


def in_force(session: Session) -> dict[str, Any]:
    services, versions = session.services, library_versions()
    return {
        "version": versions["planloom"],
        "python": versions["python"],
        "workspace": str(services.store.folder.parent),
        "database": services.store.database.place,
        "blobs": session.repos.blobs.place,
        "isolation": services.sandbox.isolation,
        "isolation_reason": services.sandbox.reason,
        "model": services.models.planner().id if services.models.configured else None,
        "fast_model": services.models.fast.id,
        "sources": list(session.sources.names),
        "tools": list(session.tools),
        "imports": list(session.settings.imports),
        "stats": has_stats(),
        "import_problem": services.sandbox.import_problem,
    }


def problems(session: Session) -> dict[str, Any]:
    """Of each role and destination that is declared. For the operator, since they may quote any cell."""
    # Imported here, because every command loads this module, and few send anything.
    from planloom.engine.jobs.schedules.destinations import destination_problems

    settings = session.settings
    destinations = {name: destination_problems(name, settings) for name in settings.destinations}
    found = {"roles": _role_problems(session), "destinations": destinations}
    return {kind: each for kind, each in found.items() if each}


def _role_problems(session: Session) -> dict[str, list[str]]:
    """A filter is tried with NULL for each value that is unknown."""
    caller, sources, tools = session.caller, session.services.sources, session.services.tools
    found = {}
    for name, role in session.settings.roles.items():
        values = {**dict.fromkeys(marks_in(role.rows)), **caller.context, "owner": caller.owner or None}
        try:
            require_declared(name, "source", role.sources, sources.names)
            require_declared(name, "tool", role.tools if tools.is_whole else (), tools)
            seen = sources if role.sources is None else sources.only(role.sources)
            found[name] = seen.limited(RoleRules(name, role.hide, role.rows, values)).rule_problems()
        except SettingsError as error:
            found[name] = [str(error)]
    return found

"""One owner's saved plans: named, versioned, and stored with what they need of the workspace."""

import builtins
import re
from pathlib import Path

import sqlalchemy as sa

from planloom.engine.plans.check import check
from planloom.engine.plans.dependencies import dependencies_of
from planloom.engine.plans.plan import Plan, artifact_reads, as_plan
from planloom.engine.session import Scope
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.storage import artifacts, plans
from planloom.storage.plans import PlanRow

# With no dot, slash or @, a name can't be taken for a file or a version.
_NAME = re.compile(r"\w[\w-]{0,99}")


def require_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError(
            f'{name!r} can\'t name a plan. Use up to 100 letters, digits, "_" and "-", as in "weekly-sales".'
        )


class Plans:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._database, self._owner = scope.store.database, scope.owner

    def save(self, name: str, plan: Plan | str | Path) -> Plan:
        """Stores a new version, unless the latest has the same source and needs. A plan with problems is refused."""
        require_name(name)
        # Without its name, because saving again is how drift is accepted.
        plan = Plan(as_plan(plan).source)
        self._refuse_thread_reads(name, plan)
        if problems := check(self._scope, plan):
            raise UsageError("\n".join([f'The plan "{name}" was not saved. Mend this first:', *map(str, problems)]))
        needs = dict(dependencies_of(self._scope, plan))
        return _plan(plans.save(self._scope.store, self._owner, name, plan.source, needs))

    def get(self, name: str, *, version: int | None = None) -> Plan:
        """The latest version, or the one asked for."""
        if version is not None and (type(version) is not int or not 0 <= version < 2**31):
            raise UsageError(f"A version is a whole number from 1 up, not {version!r}.")
        with self._database.read() as connection:
            latest = self._latest(connection, name)
            if row := plans.find(connection, self._owner, name, version):
                return _plan(row)
        raise NotFoundError(f'The saved plan "{name}" has no version {version}. The latest is {latest.version}.')

    def list(self) -> builtins.list[Plan]:
        """The latest version of each, in order of name."""
        with self._database.read() as connection:
            return [_plan(row) for row in plans.current(connection, self._owner)]

    def history(self, name: str) -> builtins.list[Plan]:
        """Every version, the newest first."""
        with self._database.read() as connection:
            self._latest(connection, name)
            return [_plan(row) for row in plans.history(connection, self._owner, name)]

    def delete(self, name: str) -> None:
        """Deletes every version. Past runs keep their own copy of the source."""
        with self._database.write() as connection:
            self._latest(connection, name)
            plans.remove(connection, self._owner, name)
        self._database.scrub()

    def _latest(self, connection: sa.Connection, name: str) -> PlanRow:
        if not isinstance(name, str):
            raise UsageError(f"A saved plan's name is text, not {type(name).__name__}.")
        if _NAME.fullmatch(name) and (row := plans.find(connection, self._owner, name, None)):
            return row
        names = [row.name for row in plans.current(connection, self._owner)]
        raise NotFoundError(f'No saved plan "{name}".{suggest(name, names)}')

    def _refuse_thread_reads(self, name: str, plan: Plan) -> None:
        with self._database.read() as connection:
            for identifier, line in artifact_reads(plan).items():
                threads = [row.thread for row in artifacts.find(connection, self._owner, identifier=identifier)]
                if threads and artifacts.WORKSPACE not in threads:
                    raise UsageError(
                        f'The plan "{name}" was not saved: line {line} reads "{identifier}", an artifact of the thread '
                        f"{threads[0]}, so it would report stale data for ever. Have the plan compute it from the "
                        f"sources or, if it is meant to stay fixed, keep it for the workspace: "
                        f"planloom artifacts keep {identifier} --thread {threads[0]}"
                    )


def _plan(row: PlanRow) -> Plan:
    return Plan(row.source, name=row.name, version=row.version)

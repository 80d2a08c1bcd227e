"""One owner's saved plans: named, versioned, and stored with what they need of the workspace."""

import builtins
import re
from pathlib import Path

from planloom.engine.execution.functions import environment_of
from planloom.engine.plans.check import check
from planloom.engine.plans.dependencies import dependencies_of
from planloom.engine.plans.plan import Plan, artifact_reads, as_plan
from planloom.engine.session import Session
from planloom.errors import NotFoundError, UsageError, suggest
from planloom.storage.artifacts import WORKSPACE
from planloom.storage.plans import PlanRow

# With no dot, slash or @, a name can't be taken for a file or a version.
_NAME = re.compile(r"\w[\w-]{0,99}")


def require_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError(
            f'{name!r} can\'t name a plan. Use up to 100 letters, digits, "_" and "-", as in "weekly-sales".'
        )


class Plans:
    def __init__(self, session: Session) -> None:
        self._session, self._plans = session, session.repos.plans

    def save(self, name: str, plan: Plan | str | Path) -> Plan:
        """Stores a new version, unless the latest has the same source and needs. A plan with problems is refused."""
        require_name(name)
        # Without its name, because saving again is how drift is accepted.
        plan = Plan(as_plan(plan).source)
        self._refuse_thread_reads(name, plan)
        environment = environment_of(self._session)
        if problems := check(environment, plan):
            raise UsageError("\n".join([f'The plan "{name}" was not saved. Fix this first:', *map(str, problems)]))
        return _plan(self._plans.save(name, plan.source, dict(dependencies_of(environment, plan))))

    def get(self, name: str, *, version: int | None = None) -> Plan:
        """The latest version, or the one asked for."""
        if version is not None and (type(version) is not int or not 0 <= version < 2**31):
            raise UsageError(f"A version is a whole number from 1 up, not {version!r}.")
        latest = self._latest(name)
        if row := latest if version is None else self._plans.find(name, version):
            return _plan(row)
        raise NotFoundError(f'The saved plan "{name}" has no version {version}. The latest is {latest.version}.')

    def list(self) -> builtins.list[Plan]:
        """The latest version of each, in order of name."""
        return [_plan(row) for row in self._plans.current()]

    def history(self, name: str) -> builtins.list[Plan]:
        """Every version, the newest first."""
        self._latest(name)
        return [_plan(row) for row in self._plans.history(name)]

    def delete(self, name: str) -> None:
        """Deletes every version. Past runs keep their own copy of the source."""
        self._plans.remove(self._latest(name).name)
        self._session.repos.scrub()

    def _latest(self, name: str) -> PlanRow:
        if not isinstance(name, str):
            raise UsageError(f"A saved plan's name is text, not {type(name).__name__}.")
        if row := self._plans.find(name):
            return row
        raise NotFoundError(f'No saved plan "{name}".{suggest(name, [row.name for row in self._plans.current()])}')

    def _refuse_thread_reads(self, name: str, plan: Plan) -> None:
        for identifier, line in artifact_reads(plan).items():
            threads = [row.thread for row in self._session.repos.artifacts.find(identifier=identifier)]
            if threads and WORKSPACE not in threads:
                raise UsageError(
                    f'The plan "{name}" was not saved: line {line} reads "{identifier}", an artifact of the thread '
                    f"{threads[0]}, so it would report stale data for ever. Have the plan compute it from the "
                    f"sources or, if it is meant to stay fixed, keep it for the workspace: "
                    f"planloom artifacts keep {identifier} --thread {threads[0]}"
                )


def _plan(row: PlanRow) -> Plan:
    return Plan(row.source, name=row.name, version=row.version)

"""Saved plans: named, versioned, and stored with what they need of the workspace."""

import builtins
import re
from pathlib import Path

from planloom.engine.caller import name_of
from planloom.engine.execution.functions import environment_of
from planloom.engine.plans.check import check
from planloom.engine.plans.dependencies import dependencies_of
from planloom.engine.plans.plan import Plan, artifact_reads, as_plan
from planloom.engine.session import Session
from planloom.engine.workspace import sharing
from planloom.engine.workspace.sharing import Share
from planloom.errors import ForbiddenError, NotFoundError, UsageError, suggest
from planloom.storage.artifacts import WORKSPACE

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
        row = self._plans.save(name, plan.source, dict(dependencies_of(environment, plan)))
        return Plan(row.source, name=row.name, version=row.version)

    def get(self, name: str, *, version: int | None = None) -> Plan:
        """The latest version, or the one asked for. One that is shared with you is also `OWNER:NAME`."""
        if version is not None and (type(version) is not int or not 0 <= version < 2**31):
            raise UsageError(f"A version is a whole number from 1 up, not {version!r}.")
        latest = self._latest(name)
        for plan in [latest] if version is None else self._session.saved_plans.history(name, version=version):
            return plan
        raise NotFoundError(f'The saved plan "{name}" has no version {version}. The latest is {latest.version}.')

    def list(self) -> builtins.list[Plan]:
        """The latest version of each, in order of name, with those that are shared with you."""
        return self._session.saved_plans.current()

    def history(self, name: str) -> builtins.list[Plan]:
        """Every version, the newest first."""
        self._latest(name)
        return self._session.saved_plans.history(name)

    def delete(self, name: str) -> None:
        """Deletes every version. Past runs keep their own copy of the source."""
        repos = self._session.repos
        with repos.transaction():
            self._plans.remove(name := self._own(name))
            repos.shares.remove("plan", name)
        repos.scrub()

    def share(self, name: str, to: str) -> Share:
        """Lets a role, or `"everyone"`, read the plan and run it with their own rights."""
        with self._session.repos.transaction():
            return sharing.share(self._session, "plan", self._own(name), to)

    def unshare(self, name: str, to: str | None = None) -> None:
        """Takes it back from a role or `"everyone"`, or by default from all who have it."""
        sharing.unshare(self._session, "plan", self._own(name), to)

    def _latest(self, name: str) -> Plan:
        if not isinstance(name, str):
            raise UsageError(f"A saved plan's name is text, not {type(name).__name__}.")
        for plan in self._session.saved_plans.history(name, limit=1):
            return plan
        raise NotFoundError(f'No saved plan "{name}".{suggest(name, [str(plan.name) for plan in self.list()])}')

    def _own(self, name: str) -> str:
        if (plan := self._latest(name)).shared_by is not None:
            raise ForbiddenError(f'The plan "{name}" belongs to {name_of(plan.shared_by)}, who alone can change it.')
        return str(plan.name)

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

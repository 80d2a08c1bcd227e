"""The saved plans that one caller can name: their own, and those that are shared with them.

A bare name means their own plan, or else the workspace's, or else that of the one colleague who shares such a plan.
`OWNER:NAME` always means that owner's, whoever else shares one later.
"""

from dataclasses import dataclass, replace

from planloom.engine.plans.plan import Plan
from planloom.errors import ConflictError
from planloom.storage import Repositories
from planloom.storage.plans import PlanRepository, PlanRow

_WORKSPACE = ""


@dataclass(frozen=True)
class SavedPlans:
    repos: Repositories
    audiences: tuple[str, ...]

    def history(self, name: str, *, version: int | None = None, limit: int | None = None) -> list[Plan]:
        """The newest first, and none if the name means nothing to this caller."""
        owner, is_full, bare = name.rpartition(":")
        owners = self._owners(bare)
        if not is_full and len(owners) > 1 and _meant(owners, self.repos.owner) is None:
            names = " or ".join(f'"{each}:{bare}"' for each in owners)
            raise ConflictError(f'More than one person shares a plan named "{bare}". Name one of them: {names}.')
        meant = owner if is_full else _meant(owners, self.repos.owner)
        rows = self._of(meant).history(bare, version=version, limit=limit) if meant in owners else []
        return [self._plan(row, str(meant), owners) for row in rows]

    def current(self) -> list[Plan]:
        """The latest version of each, in order of name."""
        rows: dict[str, dict[str, PlanRow]] = {row.name: {self.repos.owner: row} for row in self.repos.plans.current()}
        for share in self.repos.shares.received(self.audiences, kind="plan"):
            if row := self._of(share.owner).find(share.name):
                rows.setdefault(row.name, {})[share.owner] = row
        return [self._plan(row, owner, list(rows[name])) for name in sorted(rows) for owner, row in rows[name].items()]

    def for_the_planner(self) -> list[Plan]:
        """A colleague's plan runs only when it is asked for by name, and its words never reach a prompt."""
        return [plan for plan in self.current() if plan.shared_by in (None, _WORKSPACE)]

    def stored(self, plan: Plan) -> PlanRow | None:
        """The row that it came from. A Plan may carry the name of one that it was edited from, or is another's."""
        if plan.name is None or plan.version is None:
            return None
        bare = plan.name.rpartition(":")[2]
        rows = (self._of(owner).find(bare, plan.version) for owner in self._owners(bare))
        return next((row for row in rows if row and row.source == plan.source), None)

    def _owners(self, name: str) -> list[str]:
        own = [self.repos.owner] if self.repos.plans.find(name) else []
        return own + sorted({each.owner for each in self.repos.shares.received(self.audiences, kind="plan", name=name)})

    def _of(self, owner: str | None) -> PlanRepository:
        return replace(self.repos.plans, owner=str(owner))

    def _plan(self, row: PlanRow, owner: str, owners: list[str]) -> Plan:
        name = row.name if _meant(owners, self.repos.owner) == owner else f"{owner}:{row.name}"
        return Plan(row.source, name=name, version=row.version, shared_by=None if owner == self.repos.owner else owner)


def full_name(plan: Plan) -> str:
    """The name that goes on meaning this saved plan, whatever is saved or shared later."""
    name = str(plan.name)
    return name if plan.shared_by is None else f"{plan.shared_by}:{name.rpartition(':')[2]}"


def _meant(owners: list[str], caller: str) -> str | None:
    return next((each for each in (caller, _WORKSPACE) if each in owners), owners[0] if len(owners) == 1 else None)

"""A role as it is declared: what the people in it may reach."""

from collections.abc import Collection, Mapping, Set

from pydantic import BaseModel, ConfigDict

from planloom.errors import SettingsError, suggest

EVERYONE = "everyone"
# Each means something else where a role may be named: in `approvals`, or when sharing.
_RESERVED = ("allow", "ask", "deny", EVERYONE)


class Role(BaseModel):
    """`sources` and `tools` are the names that may be used, and None allows all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sources: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    hide: tuple[str, ...] = ()
    rows: dict[str, str] = {}
    # The groups whose members get it from single sign-on. None means the group with the role's own name.
    groups: tuple[str, ...] | None = None


def well_named(roles: dict[str, Role]) -> dict[str, Role]:
    for name in roles:
        if name in _RESERVED or not (name and name == name.strip() and name.isprintable()):
            raise SettingsError(f"{name!r} can't name a role. Use printable text other than {', '.join(_RESERVED)}.")
    return roles


def role_named(name: object, roles: Mapping[str, Role]) -> Role:
    if isinstance(name, str) and name in roles:
        return roles[name]
    hint = suggest(str(name), roles) or f" Declare it in planloom.toml, as [roles.{name}]."
    raise SettingsError(f'There is no role "{name}".{hint}')


def role_for_groups(groups: Set[str], roles: Mapping[str, Role]) -> str | None:
    """The first role, in the order declared, that one of the groups gives."""
    given_by = {name: (name,) if role.groups is None else role.groups for name, role in roles.items()}
    return next((name for name in roles if not groups.isdisjoint(given_by[name])), None)


def require_declared(role: str | None, what: str, names: Collection[str] | None, declared: Collection[str]) -> None:
    for name in names or ():
        if name not in declared:
            raise SettingsError(
                f'The role "{role}" names the {what} "{name}", which is not declared, so the role can\'t be used.'
            )

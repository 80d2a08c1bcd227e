"""Which table a name in a DuckDB query means."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from operator import methodcaller
from pathlib import PurePath

from planloom.data.backend import Backend
from planloom.data.files.formats import FORMATS
from planloom.data.names import UnknownName, listing, quoted
from planloom.data.records import VIEWS
from planloom.data.sql.analysis import Query, Reference
from planloom.errors import ToolError

ARTIFACTS = "artifacts"


@dataclass(frozen=True)
class Target:
    backend: Backend | None
    """None for an artifact."""
    table: str
    shadowed: tuple[str, ...] = field(default=(), compare=False)
    """The other tables that its bare name could have meant, as a query would spell them."""

    @property
    def is_view(self) -> bool:
        return self.backend is not None and self.backend.kind == VIEWS

    @property
    def label(self) -> str:
        return self.backend.label(self.table) if self.backend else f"{ARTIFACTS}.{self.table}"


def targets(query: Query, backends: Sequence[Backend]) -> dict[Target, list[Reference]]:
    """The tables that the query reads, each with the places that name it."""
    found: dict[Target, list[Reference]] = {}
    for reference in query.references:
        try:
            found.setdefault(resolve(reference, backends), []).append(reference)
        except UnknownName:
            if reference.node is not None:
                raise
    return found


def resolve(reference: Reference, backends: Sequence[Backend]) -> Target:
    schema, name = reference.schema.lower(), reference.name
    if schema == ARTIFACTS:
        return Target(None, name)
    for backend in backends:
        if not schema and backend.name.lower() == name.lower() and (table := backend.sole_table()):
            return Target(backend, table)
        if schema == backend.name.lower() and (table := backend.find_qualified(name)):
            return Target(backend, table)
    # A view is never meant by a bare name, so declaring one can't change what a query already means.
    tabled = [backend for backend in backends if backend.kind != VIEWS]
    matches = [] if schema else _named(name, tabled)
    if len(matches) == 1:
        return matches[0]
    spelt = {match: f"{quoted(match.backend.name)}.{quoted(match.table)}" for match in matches if match.backend}
    if len(first := [match for match in matches if match.backend and not match.backend.yields(match.table)]) == 1:
        return replace(first[0], shadowed=tuple(text for match, text in spelt.items() if match != first[0]))
    if matches:
        raise UnknownName(f'More than one source has a table "{name}". Write {" or ".join(spelt.values())}.')
    if failures := _survey(tabled)[1]:
        raise ToolError(f'No table "{reference}" was found. {" ".join(failures)}')
    raise UnknownName(f'No table "{reference}".{_hint(reference, backends)}')


def available(backends: Sequence[Backend]) -> str:
    return f"The tables are: {listing(list(_spelt(_survey(backends)[0])))}. A table artifact is {ARTIFACTS}.IDENTIFIER."


def _named(name: str, backends: Sequence[Backend]) -> list[Target]:
    matches = []
    for finder in (methodcaller("find_table", name), methodcaller("find_qualified", name)):
        for backend in backends:
            with suppress(ToolError):
                matches += [Target(backend, table)] if (table := finder(backend)) else []
        if matches:
            break
    return matches


def _survey(backends: Sequence[Backend]) -> tuple[list[Target], list[str]]:
    """Every table, and the errors of the sources that can't be read, which must not take the others with them."""
    tables, failures = [], []
    for backend in backends:
        try:
            tables += [Target(backend, table) for table in backend.tables()]
        except ToolError as error:
            failures.append(str(error))
    return tables, failures


def _hint(reference: Reference, backends: Sequence[Backend]) -> str:
    if PurePath(reference.name).suffix.lower() in FORMATS or ("/" in reference.name and not reference.schema):
        return f" A query reads declared sources by name, never a file by its path. {available(backends)}"
    if whole := [backend for backend in backends if backend.name.lower() == str(reference).lower()]:
        source = "a folder whose files are not alike" if whole[0].kind == "folder" else "a source"
        return f" It is {source}, and its tables are written {whole[0].name}.TABLE. {available(whole)}"
    tables = _survey(backends)[0]
    named = [target for target in tables if target.backend and target.backend.name.lower() == reference.schema.lower()]
    # Bare names are compared, since a shared prefix would make every table of the source look near.
    labels = {target.table.lower(): target.label for target in named or tables}
    nearest = get_close_matches(reference.name.lower(), labels, n=1)
    return (f' Did you mean "{labels[nearest[0]]}"? ' if nearest else " ") + available(backends)


def _spelt(tables: list[Target]) -> Iterator[str]:
    return (target.backend.sql_name(target.table) for target in tables if target.backend)

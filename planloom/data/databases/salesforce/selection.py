"""What a SOQL query reads and which columns it gives, worked out from the describes before it is sent.

Under `tables`, a path that can't be shown to stay among them is refused. Otherwise Salesforce is left to judge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from planloom.data.databases.salesforce.schema import ObjectField, ObjectLink, OrgSchema, SObject
from planloom.data.databases.salesforce.soql import Tree, Word
from planloom.data.names import UnknownName, no_column
from planloom.errors import ToolError

_Nodes = Sequence[Word | Tree]

_CLAUSES = ("", "WHERE", "WITH", "USING", "GROUP", "ORDER", "LIMIT", "OFFSET", "HAVING")
_WRAPPERS = ("TOLABEL", "FORMAT", "CONVERTCURRENCY")
_WHOLE = ("COUNT", "GROUPING", "CALENDAR_", "FISCAL_", "DAY_IN_", "WEEK_IN_", "HOUR_IN_")
_TYPES = {"TOLABEL": "string", "FORMAT": "string", "DAY_ONLY": "date", "AVG": "float"}
_UNTYPED = ObjectField("", "anyType")


@dataclass(frozen=True)
class SelectedColumn:
    name: str
    """Also the way to its value in a record."""
    field: ObjectField = _UNTYPED
    children: tuple[SelectedColumn, ...] = ()


@dataclass(frozen=True)
class _FromClause:
    object: SObject
    aliases: tuple[str, ...]


class Selection:
    def __init__(self, tree: Tree, schema: OrgSchema, *, restricted: bool) -> None:
        self._schema = schema
        self._restricted = restricted
        self.objects: list[str] = []
        self.selects: list[tuple[Tree, SObject]] = []
        self.only_counts = _word(tree, 1) == "COUNT" and tree[2:3] == [[]] and _word(tree, 3) == "FROM"
        self.columns = self._select(tree, None)

    def _select(self, tree: Tree, parent: SObject | None) -> tuple[SelectedColumn, ...]:
        end = _from(tree)
        name = str(tree[end + 1])
        sobject = self._read(name if parent is None else self._child(parent, name).targets[0])
        self.selects.append((tree, sobject))
        position = end + 2 + (_word(tree, end + 2) == "AS")
        alias = _word(tree, position)
        aliases = (sobject.name.upper(), name.upper(), *([] if alias in _CLAUSES else [alias]))
        if "," in (alias, _word(tree, position + 1)):
            raise ToolError("Name one object after FROM, and reach its parents by paths such as Account.Name.")
        if "JOIN" in (_word(tree, index) for index in range(position, position + 4)):
            raise ToolError("SOQL has no JOIN. Use a path such as Account.Name, or leave out `source` to write SQL.")
        scope = _FromClause(sobject, aliases)
        self._visit(tree[end + 2 :], scope)
        numbers = count()
        return tuple(column for item in _items(tree[1:end]) for column in self._columns(item, scope, numbers))

    def _visit(self, tree: _Nodes, scope: _FromClause) -> None:
        """Follows the paths and the semi-joins of the other clauses."""
        for node in tree:
            if isinstance(node, list):
                if _word(node, 0) == "SELECT":
                    self._select(node, None)
                else:
                    self._visit(node, scope)
            elif "." in node and node[0] != "'" and not node[0].isdigit() and not _is_amount(node):
                self._path(node, scope)

    def _columns(self, item: _Nodes, scope: _FromClause, numbers: Iterator[int]) -> list[SelectedColumn]:
        first, word = item[0], _word(item, 0)
        if isinstance(first, list):
            link = self._child(scope.object, str(first[_from(first) + 1]))
            return [SelectedColumn(link.name, children=self._select(first, scope.object))]
        if word == "*":
            raise ToolError("SOQL has no SELECT *. Name the fields, or leave out `source` to write SQL.")
        if word == "TYPEOF":
            return self._polymorphic(item, scope)
        if word == "FIELDS" and isinstance(item[-1], list):
            wanted = {"CUSTOM": (True,), "STANDARD": (False,)}.get(_word(item[-1], 0), (True, False))
            return [
                SelectedColumn(field.name, field) for field in scope.object.fields.values() if field.custom in wanted
            ]
        self._visit(item, scope)
        column = self._expression(item, scope)
        if len(item) > 1 and isinstance(alias := item[-1], str):
            return [replace(column, name=alias)]
        return [column if column.name else replace(column, name=f"expr{next(numbers)}")]

    def _expression(self, item: _Nodes, scope: _FromClause) -> SelectedColumn:
        """An aggregate has no name of its own."""
        function = _word(item, 0)
        if len(item) < 2 or not isinstance(arguments := item[1], list):
            return self._path(str(item[0]), scope) if function else SelectedColumn("")
        inner = self._expression(arguments, scope)
        kind = "int" if function.startswith(_WHOLE) else _TYPES.get(function, inner.field.type)
        if function == "DISTANCE":
            kind = "float"
        return SelectedColumn(inner.name if function in _WRAPPERS else "", replace(inner.field, type=kind))

    def _polymorphic(self, item: _Nodes, scope: _FromClause) -> list[SelectedColumn]:
        """TYPEOF What WHEN Account THEN Phone ELSE Name END gives What.Phone and What.Name."""
        if self._restricted:
            raise ToolError("TYPEOF can't be used on a source that has `tables`. Query each object by itself.")
        link = self._local(_word(item, 1), scope)[-1]
        prefix = scope.object.parents[link.lower()].name if link.lower() in scope.object.parents else str(item[1])
        columns: dict[str, SelectedColumn] = {}
        branch = None
        for position in range(2, len(item)):
            previous, name = _word(item, position - 1), str(item[position])
            if previous == "WHEN":
                branch = _FromClause(self._read(name), ())
            elif previous in ("THEN", "ELSE", ","):
                branch = None if previous == "ELSE" else branch
                column = self._path(name, branch) if branch else SelectedColumn(name)
                columns.setdefault(column.name.lower(), replace(column, name=f"{prefix}.{column.name}"))
        return list(columns.values())

    def _path(self, path: str, scope: _FromClause) -> SelectedColumn:
        *steps, last = self._local(path, scope)
        sobject, spelt = scope.object, []
        for step in steps:
            link = sobject.parents.get(step.lower())
            if link is None or not all(map(self._may_read, link.targets)):
                known = [other.name for other in sobject.parents.values() if all(map(self._may_read, other.targets))]
                raise no_column(path, {sobject.name: [*known, *(field.name for field in sobject.fields.values())]})
            spelt.append(link.name)
            if len(link.targets) > 1 or link.targets[0].lower() not in self._schema.names:
                # A lookup to several kinds of object offers a set of fields that belongs to none of them.
                if self._restricted and len(spelt) < len(steps):
                    raise ToolError(f'"{path}" may lead outside the source\'s `tables`. Query each object by itself.')
                self.objects += [target for target in link.targets if target.lower() in self._schema.names]
                return SelectedColumn(".".join([*spelt, *steps[len(spelt) :], last]))
            sobject = self._read(link.targets[0])
        if (field := sobject.fields.get(last.lower())) is None:
            raise no_column(path, {sobject.name: [field.name for field in sobject.fields.values()]})
        return SelectedColumn(".".join([*spelt, field.name]), field)

    def _local(self, path: str, scope: _FromClause) -> list[str]:
        parts = path.split(".")
        return parts[1:] if len(parts) > 1 and parts[0].upper() in scope.aliases else parts

    def _child(self, parent: SObject, name: str) -> ObjectLink:
        links = {key: link for key, link in parent.children.items() if self._may_read(link.targets[0])}
        if link := links.get(name.rpartition(".")[2].lower()):
            return link
        known = ", ".join(link.name for link in links.values()) or "none"
        raise UnknownName(f'{parent.name} has no child relationship "{name}". It has: {known}.')

    def _may_read(self, name: str) -> bool:
        return not self._restricted or name.lower() in self._schema.names

    def _read(self, name: str) -> SObject:
        sobject = self._schema.object(name)
        self.objects.append(sobject.name)
        return sobject


def _word(tree: _Nodes, position: int) -> str:
    return node.upper() if position < len(tree) and isinstance(node := tree[position], str) else ""


def _is_amount(token: str) -> bool:
    """As in USD5000.50."""
    return token.rpartition(".")[2].isdigit()


def _from(tree: _Nodes) -> int:
    for position in range(2, len(tree)):
        if _word(tree, position) == "FROM" and _word(tree, position + 1):
            return position
    raise ToolError("The SOQL is malformed: write SELECT fields FROM object.")


def _items(tree: _Nodes) -> list[list[Word | Tree]]:
    items: list[list[Word | Tree]] = [[]]
    for node in tree:
        current = items[-1]
        if node == "," and (_word(current, 0) != "TYPEOF" or _word(current, len(current) - 1) == "END"):
            items.append([])
        else:
            current.append(node)
    if not all(items):
        raise ToolError("The SOQL is malformed: a comma has no field beside it.")
    return items

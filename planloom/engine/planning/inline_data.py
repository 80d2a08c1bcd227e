"""Finds data that a model typed into a plan, where it may have been shortened, mistyped or made up.

Plans are full of literals that are not data, so only one stored as a table, or too long for a lookup, counts.
"""

import ast
import inspect
import re
from collections.abc import Iterator

from planloom.engine.plans.plan import Plan, syntax_tree
from planloom.primitives import PRIMITIVES

# A lookup or a list of choices may be as long as the months of the year.
_LONGEST_LOOKUP = 12
_MOST_LOOKUP_ROWS = 6
_Places = dict[str, tuple[int, ...]]
_SETTINGS: _Places = {
    "store_chart_artifact": (2,),
    "param": (1,),
    # Every argument of a primitive but its rows and its candidates.
    **{
        name.removeprefix("executor."): tuple(
            place
            for place, each in enumerate(inspect.signature(function).parameters)
            if not primitive.takes_rows(each) and each != primitive.candidates
        )
        for primitive in PRIMITIVES
        for name, function in primitive.functions.items()
    },
}
_SETTING_WORDS = {
    "categories",
    "examples",
    "json_schema",
    "instructions",
    "spec",
    "default",
    "columns",
    "bins",
    "choices",
}
_TABLES: _Places = {
    "store_table_artifact": (2, 3),
    "store_artifact": (3,),
    "store_chart_artifact": (3,),
    "DataFrame": (0,),
}
_SQL_VALUE = r"'(?:[^']|'')*+'|-?\d[\d.]*+"
_SQL_ROW = rf"\(\s*(?:{_SQL_VALUE})(?:\s*,\s*(?:{_SQL_VALUE}|NULL))*+\s*\)"
_SQL_LIST = re.compile(rf"(?i)\b(?:IN|VALUES)\s*((?:{_SQL_ROW}\s*,?\s*)++)")
_CSV_LINE = re.compile(r"(?m)^[ \t]*(?=.*\d)[\w .@-]+(?:,[\w.@-][\w .@-]*)+$")


def inline_data(plan: Plan, given: str) -> Iterator[tuple[int, int]]:
    """The line and number of values of each such literal. Values that the user gave, in `given`, are theirs."""
    tree = syntax_tree(plan)
    settings, tables = _arguments(tree, _SETTINGS, _SETTING_WORDS), _arguments(tree, _TABLES, {"data"})
    given = re.sub(r"(?<=\d),(?=\d{3})", "", given).casefold() + "\n" + given.casefold()
    pending: list[ast.AST] = list(reversed(tree.body[1:] if plan.goal else tree.body))
    while pending:
        node = pending.pop()
        if node in settings:
            continue
        if isinstance(node, ast.expr) and (values := _data(node, tables)):
            if sum(not _is_given(value, given) for value in values) > len(values) / 2:
                yield node.lineno, len(values)
        else:
            pending += reversed(list(ast.iter_child_nodes(node)))


def _arguments(tree: ast.Module, places: _Places, keywords: set[str]) -> set[ast.AST]:
    """What is passed in those places, directly or through variables."""
    assigned: dict[str, list[ast.expr]] = {}
    pending: list[ast.expr] = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                assigned.setdefault(name, []).append(value)
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                pending += [given for place, given in enumerate(node.args) if place in places.get(name, ())]
                pending += [word.value for word in node.keywords if word.arg in keywords]
    found: set[ast.AST] = set()
    while pending:
        found.add(argument := pending.pop())
        match argument:
            case ast.Name(name):
                pending += assigned.pop(name, [])
            case ast.Dict(_, parts) | ast.List(parts) | ast.Call(ast.Name("list" | "sorted"), parts):
                pending += [part for part in parts if isinstance(part, ast.Name | ast.Dict)]
    return found


def _data(node: ast.expr, tables: set[ast.AST]) -> list[object]:
    """The values of a literal that has the look of data."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return _data_in_text(node.value)
    if not isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        return []
    try:
        literal = ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return []
    items = list(literal.values() if isinstance(literal, dict) else literal)
    values = list(_leaves(literal))
    has_numbers = any(type(value) in (int, float) for value in values)
    if items and all(isinstance(item, dict | list | tuple) for item in items):
        is_stored = node in tables and len(items) > 1
        return values if is_stored or (has_numbers and len(items) > _MOST_LOOKUP_ROWS) else []
    # Lower-case words are the names of columns, or words to search for.
    is_words = all(isinstance(value, str) and value.islower() and value.isidentifier() for value in values)
    return values if len(items) > _LONGEST_LOOKUP and not is_words else []


def _data_in_text(text: str) -> list[object]:
    if len(lines := _CSV_LINE.findall(text)) > _MOST_LOOKUP_ROWS:
        return [cell.strip() for line in lines for cell in line.split(",")]
    if re.match(r"(?i)\s*(select|with|from)\b", text):
        for listed in _SQL_LIST.findall(text):
            if len(values := re.findall(_SQL_VALUE, listed)) > _LONGEST_LOOKUP:
                return [value.strip("'") for value in values]
    return []


def _leaves(literal: object) -> Iterator[object]:
    if isinstance(literal, dict | list | tuple | set):
        for item in literal.values() if isinstance(literal, dict) else literal:
            yield from _leaves(item)
    else:
        yield literal


def _is_given(value: object, given: str) -> bool:
    spelled = f"{value:.15g}" if isinstance(value, float) else str(value).casefold()
    return re.search(rf"(?<!\w){re.escape(spelled)}(?!\w)", given) is not None

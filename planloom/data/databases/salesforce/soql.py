"""SOQL as text. The API has no bound parameters, so each value becomes one literal, escaped by its type."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from planloom.data.sql.statement import READ_ONLY, Statement
from planloom.errors import ToolError
from planloom.text import short_repr


class Word(str):
    """A token, which knows its place in the text."""

    start: int


class Tree(list["Word | Tree"]):
    """Tokens, with a tree for each pair of brackets."""

    end: int


_STRING = r"'(?:[^'\\]|\\.)*'"
_TOKEN = re.compile(rf"{_STRING}|\d[\w.:+-]*|[$:]?\w+(?:\s*\.\s*\w+)*(?::\d+)?|\S", re.DOTALL)
# What `bind` makes of an empty list is a subquery that SOQL doesn't have.
_PLACES = re.compile(
    rf"{_STRING}|(?P<field>[\w.]+)\s+(?P<negated>NOT\s+)?IN\s*\(\s*SELECT NULL WHERE 1 = 0\s*\)"
    r"|\(\s*\$(?P<enclosed>\w+)\s*\)|\$(?P<mark>\w+)",
    re.DOTALL | re.IGNORECASE,
)
_MAX_DEPTH = 50
_AFTER_WHERE = ("WITH", "GROUP", "ORDER", "LIMIT", "OFFSET")


def render(statement: Statement, timezone: str) -> str:
    unused = set(statement.params)

    def fill(place: re.Match[str]) -> str:
        if field := place["field"]:
            return f"({field} = null {'OR' if place['negated'] else 'AND'} {field} != null)"
        name = place["enclosed"] or place["mark"]
        if name not in statement.params:
            return place[0]
        unused.discard(name)
        text = literal(statement.params[name], timezone)
        return f"({text})" if place["enclosed"] and not text.startswith("(") else text

    soql = _PLACES.sub(fill, statement.sql)
    if unused or any(re.match(r":[^\W\d]", token) for token in _TOKEN.findall(soql)):
        raise ToolError("The query's marks can't be told from its quoted text. Pass text with a quote in `params`.")
    return soql.strip().removesuffix(";")


def literal(value: Any, timezone: str) -> str:
    from simple_salesforce.format import quote_soql_value

    if isinstance(value, list | tuple) and value:
        return f"({', '.join(literal(item, timezone) for item in value)})"
    if isinstance(value, datetime):
        moment = (value if value.tzinfo else value.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)
        return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds").replace("+00:00", "Z")
    if isinstance(value, float | Decimal) and (number := Decimal(str(value))).is_finite():
        return f"{number:f}"
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ToolError("A parameter holds a broken character, which can't be sent to Salesforce.")
    if value is None or isinstance(value, str | int | date):
        return quote_soql_value(value)
    raise ToolError(f"SOQL has no literal for {short_repr(value)}. Pass text, a finite number, a bool, a date or None.")


def parse(soql: str) -> Tree:
    """The tokens of one SELECT that changes nothing."""
    stack = [Tree()]
    stack[0].end = len(soql)
    found = list(_TOKEN.finditer(soql))
    words = [match[0].upper() for match in found]
    # FOR VIEW, FOR REFERENCE and UPDATE TRACKING write to the records that they read.
    if words[:1] != ["SELECT"] or {"FOR", "UPDATE", ";"}.intersection(words):
        raise ToolError(f"{READ_ONLY.partition('.')[0]}. Salesforce takes no FOR or UPDATE clause here.")
    for match in found:
        if (token := match[0]) == "(" and len(stack) < _MAX_DEPTH:
            stack.append(Tree())
        elif token == ")" and len(stack) > 1:
            group = stack.pop()
            group.end = match.start()
            stack[-1].append(group)
        elif token in ("(", ")", "'"):
            break
        else:
            word = Word(token if token.startswith("'") else "".join(token.split()))
            word.start = match.start()
            stack[-1].append(word)
    else:
        if len(stack) == 1:
            return stack[0]
    raise ToolError("The SOQL is malformed: its brackets or quotes don't pair up.")


def without_deleted(soql: str, selects: Iterable[Tree]) -> str:
    """The text with a test of IsDeleted in each of these of its SELECTs."""
    insertions = []
    for tree in selects:
        words = [node for node in tree if isinstance(node, Word)]
        clauses = words[[word.upper() for word in words].index("FROM") + 2 :]
        end = next((word.start for word in clauses if word.upper() in _AFTER_WHERE), tree.end)
        if where := next((word for word in clauses if word.upper() == "WHERE"), None):
            insertions += [(where.start + len(where), " IsDeleted = false AND ("), (end, ")")]
        else:
            insertions.append((end, " WHERE IsDeleted = false"))
    for position, text in sorted(insertions, reverse=True):
        rest = soql[position:].lstrip()
        gap = " " if rest and not rest.startswith(")") and not text.endswith("(") else ""
        soql = soql[:position].rstrip() + text + gap + rest
    return soql

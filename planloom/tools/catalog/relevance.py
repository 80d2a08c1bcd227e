"""Which tables bear on a question, judged by shared words and by links, with no model."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from planloom.tools.catalog.records import Relationship, SourceInfo, TableInfo

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_COMMON = {"a", "an", "and", "are", "by", "for", "how", "in", "is", "of", "on", "or", "the", "to", "what", "which"}
_NAME, _VALUE, _COLUMN, _SOURCE = 4.0, 1.5, 1.0, 0.5
# A question rarely names the tables that it must join through, so a table shares in its neighbours' scores.
_NEIGHBOUR, _HOPS = 0.4, 3


def words(text: str) -> set[str]:
    """The words of prose or of a name such as `InvoiceLine`, in the singular."""
    found = {word.casefold() for word in _WORD.findall(text)} - _COMMON
    return {re.sub(r"(?<=..)(ies|y|e|es|(?<!s)s)$", "", word) for word in found}


def ranked(sources: Sequence[SourceInfo], links: Sequence[Relationship], question: str) -> list[TableInfo]:
    """Every table, the most relevant first. Ties keep the catalog's order."""
    asked = words(question)
    matches = {table.sql_name: _matches(source, table, asked) for source in sources for table in source.tables}
    spread = Counter(word for found in matches.values() for word in found)
    own = {
        name: sum(weight * math.log(1 + len(matches) / spread[word]) for word, weight in sorted(found.items()))
        for name, found in matches.items()
    }
    scores = own
    for _ in range(_HOPS):
        nearby = dict.fromkeys(own, 0.0)
        for link in links:
            if link.table != link.target:
                nearby[link.table] = max(nearby[link.table], scores[link.target])
                nearby[link.target] = max(nearby[link.target], scores[link.table])
        scores = {name: own[name] + _NEIGHBOUR * nearby[name] for name in own}
    return sorted((table for source in sources for table in source.tables), key=lambda table: -scores[table.sql_name])


def _matches(source: SourceInfo, table: TableInfo, asked: set[str]) -> dict[str, float]:
    """The weight of each asked word that the table holds, by the best place in which it does."""
    name = words(table.name)
    places = [
        (_SOURCE, words(f"{source.name} {source.description or ''}")),
        (_COLUMN, words(" ".join(column.name for column in table.columns))),
        (_VALUE, words(" ".join(str(value) for column in table.columns for value in column.values))),
        (_NAME if name <= asked else _NAME / 2, name),
    ]
    return {word: weight for weight, held in places for word in held & asked}

"""Names, as a query must spell them."""

import re

# The words that DuckDB or SQLite refuses, or reads as something else, where a bare name should be.
_RESERVED = """
    add all alter analyse analyze and anti any array as asc asof asymmetric at authorization autoincrement between
    binary both by case cast check collate collation column commit concurrently constraint create cross current_date
    current_time current_timestamp default deferrable delete desc describe distinct do drop else end escape except
    exists false fetch for foreign freeze from full glob grant group having ilike in index initially inner insert
    intersect into is isnull join lambda lateral leading left like limit natural not nothing notnull null offset on
    only or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify raise references
    returning right select semi set show similar some summarize symmetric table tablesample then to trailing
    transaction true union unique unpack unpivot update using values variadic verbose when where window with
"""
_KEYWORDS = frozenset(_RESERVED.split())


def quoted(name: str) -> str:
    """`name`, in double quotes unless every back end reads it bare."""
    bare = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _KEYWORDS
    return name if bare else in_quotes(name)


def in_quotes(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

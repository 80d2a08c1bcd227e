"""The values in a row, which are all that a shortlist compares. Their names would be alike in every row."""

import json
from collections.abc import Iterator
from typing import Any


def fields_of(text: str) -> list[str]:
    """Those of a row's text that aren't blank. Plain text is one field."""
    try:
        values = list(_leaves(json.loads(text) if text.startswith(("{", "[")) else text))
    except (ValueError, RecursionError):
        values = [text]
    return [field for value in values if value is not None and (field := str(value).strip())]


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value

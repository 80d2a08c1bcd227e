"""A plan's values as the text that a model reads, and the digest that a text is known by."""

import contextlib
import hashlib
from typing import Any

from planloom.errors import PrimitiveError
from planloom.values import jsonable, to_json
from planloom.values.codec import json_text


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON. It is empty for a value with nothing in it."""
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            value = value.decode()
    try:
        value = jsonable(value)
        if isinstance(value, str):
            return value if value.strip() else ""
        if value is None or value in ([], {}):
            return ""
        if isinstance(value, list):
            # An item a line, so that a long list is split between items.
            return "[" + ",\n".join(map(json_text, value)) + "]"
        return json_text(value)
    except (ValueError, RecursionError) as error:
        raise PrimitiveError(f"An input can't be written as text for the model: {error}") from error


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def quoted(value: Any, limit: int = 80) -> str:
    """The start of a value as JSON, for a message. The prompt of a retry quotes these, so the form is fixed."""
    if isinstance(value, str):
        return to_json(value if len(value) <= limit else f"{value[:limit]}...")
    text = to_json(value)
    return text if len(text) <= limit else f"{text[:limit]}..."

"""Text from data or a model, made safe for a terminal or a notebook."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

T = TypeVar("T")

# Control characters, the marks that reorder text on screen, and the surrogates that UTF-8 can't write.
BEYOND_ASCII = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(rf"[\x00-\x08\x0b-\x1f{BEYOND_ASCII}]")
# The lookahead rejects an unclosed tag in linear time.
ARTIFACT_TAG = re.compile(
    r"""(?i)<artifact\s(?=[^<>]*>)[^<>]*?identifier\s*=\s*["']?([^"'<>\s/]+)[^<>]*>(?:\s*</artifact>)?"""
)


def visible(text: str) -> str:
    """`text` with control characters escaped, as `\\x1b` is."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        # Fifteen digits are all that a float is sure of: the rest is noise, as in 0.30000000000000004.
        return repr(float(f"{value:.15g}"))
    if isinstance(value, bytes):
        from planloom.values.media import caption

        return caption(value) or str(value)
    if isinstance(value, list | dict):
        from planloom.values import shown_json

        return shown_json(value)
    return f"{value:f}" if isinstance(value, Decimal) and abs(value.adjusted()) < 100 else str(value)


def with_artifacts(text: str, artifacts: Mapping[str, T]) -> list[str | T]:
    """An answer's text in pieces, with each artifact that it points at in its place."""
    pieces: list[str | T] = []
    start = 0
    for tag in ARTIFACT_TAG.finditer(text):
        if tag[1] in artifacts:
            pieces += [text[start : tag.start()].strip(), artifacts[tag[1]]]
            start = tag.end()
    return [piece for piece in [*pieces, text[start:].strip()] if piece]

"""A plan's values as the text that a model reads and the files that it looks at, and the digests that rows have."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from typing import Any

from planloom.errors import PrimitiveError
from planloom.models.attachments import Attachment, attachment_tokens, kind_of, recognise
from planloom.models.protocol import estimate_tokens
from planloom.values import as_rows, to_json
from planloom.values.codec import json_text, json_value
from planloom.values.media import caption

# The bytes that mark data as binary in the WHATWG's standard for sniffing.
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0b\x0e-\x1a\x1c-\x1f]")


class WithAttachments(str):
    """A row's text, in which a numbered placeholder stands for each file. Text that is made from it has no files."""

    attachments: tuple[Attachment, ...]

    def __new__(cls, text: str, attachments: tuple[Attachment, ...]) -> "WithAttachments":
        row = super().__new__(cls, text)
        row.attachments = attachments
        return row


class BinaryInput(PrimitiveError):
    """A value holds bytes that can't be shown to a model. `reason` completes "Row 3: ..."."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"A value can't be given to the model: {reason}.")
        self.reason = reason


def text_of(value: Any) -> str:
    """Text as it is, and anything else as JSON. It is empty for a value with nothing in it. Raises BinaryInput."""

    def refuse(data: bytes) -> str:
        if attachment := recognise(data):
            raise BinaryInput(
                f"it holds {kind_of(attachment)}, and only the inputs of classify, extract and summarize may "
                "(extract text from it first)"
            )
        return _decoded(data)

    return _written(value, refuse)


def input_of(value: Any) -> str:
    """As `text_of`, but a row that holds images or PDFs, at any depth, gives a WithAttachments."""
    found: list[Attachment] = []

    def attach(data: bytes) -> str:
        if (attachment := recognise(data)) is None:
            return _decoded(data)
        if attachment not in found:
            found.append(attachment)
        # With the digest, rows that differ only in their files have different texts.
        return f"[attachment {found.index(attachment) + 1}: {attachment.media_type} {attachment.digest[:16]}]"

    text = _written(value, attach)
    return WithAttachments(text, tuple(found)) if found else text


def outline_of(value: Any) -> str:
    """For a message: its text, with any bytes given by their length."""
    return _written(value, lambda data: caption(data) or f"<{len(data):,} bytes>")


def attachments_of(text: str) -> tuple[Attachment, ...]:
    return text.attachments if isinstance(text, WithAttachments) else ()


def input_tokens(text: str) -> int:
    return estimate_tokens(text) + attachment_tokens(attachments_of(text))


def row_key(row: Any) -> str:
    """What a correction is stored under. Here, unlike in a prompt, bytes count as their Base64."""
    if isinstance(row, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            row = row.decode()
    return sha256(_written(row, None))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def quoted(value: Any, limit: int = 80) -> str:
    """The start of a value as JSON, for a message. The prompt of a retry quotes these, so the form is fixed."""
    if isinstance(value, str):
        return to_json(str(value) if len(value) <= limit else f"{value[:limit]}...")
    text = to_json(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def _written(value: Any, each_bytes: Callable[[bytes], str] | None) -> str:
    try:
        value = json_value(value, as_rows, each_bytes)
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


def _decoded(data: bytes) -> str:
    if not _NOT_IN_TEXT.search(data):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode()
    raise BinaryInput(
        "it holds binary data that is not a PNG, JPEG, GIF or WebP image, a PDF or UTF-8 text "
        "(convert it, or leave it out)"
    )

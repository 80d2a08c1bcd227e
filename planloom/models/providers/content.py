"""A request's attachments in each API's form. They go before the text, where models read them best."""

from collections.abc import Sequence
from typing import Any

from planloom.models.attachments import Attachment, as_base64
from planloom.values.media import PDF


def anthropic_content(attachments: Sequence[Attachment], text: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    blocks = [
        {
            "type": "document" if each.media_type == PDF else "image",
            "source": {"type": "base64", "media_type": each.media_type, "data": as_base64(each)},
        }
        for each in attachments
    ]
    return [*blocks, *_parts(text)]


def chat_content(attachments: Sequence[Attachment], text: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for number, each in enumerate(attachments, 1):
        url = f"data:{each.media_type};base64,{as_base64(each)}"
        if each.media_type == PDF:
            parts.append({"type": "file", "file": {"filename": f"attachment-{number}.pdf", "file_data": url}})
        else:
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return [*parts, *_parts(text)]


def _parts(text: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text}] if isinstance(text, str) else text

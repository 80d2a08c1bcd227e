"""The bytes of an image or a PDF: telling them by how they begin, and naming them where they can't be shown."""

import re

PDF = "application/pdf"
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    PDF: re.compile(rb"(\xef\xbb\xbf)?\s{0,1000}%PDF-"),
}
MEDIA_TYPES = frozenset(_SIGNATURES)


def media_type_of(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), None)


def name_of(media_type: str) -> str:
    """Such as "PDF" or "PNG image"."""
    return "PDF" if media_type == PDF else f"{media_type.partition('/')[2].upper()} image"


def caption(value: object) -> str | None:
    """What stands for an image or a PDF in a table or a preview. None for any other value."""
    if isinstance(value, bytes) and (kind := media_type_of(value)):
        return f"<{name_of(kind)}, {len(value):,} bytes>"
    return None

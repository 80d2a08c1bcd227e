"""An image or a PDF that goes with a request: what it costs, and what a provider takes.

Only headers are read. Whether the rest is sound is for the provider to say.
"""

import base64
import functools
import hashlib
import io
import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from planloom.extras import quiet
from planloom.values.media import PDF, media_type_of, name_of

# Anthropic's figures, which stand for every provider's. A page is sent as its text and as its image.
_PIXELS_A_TOKEN, _MOST_IMAGE_TOKENS, _PAGE_TOKENS = 28, 4_784, 2_250 + 1_500
_JPEG_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MB = 2**20


@dataclass(frozen=True)
class Attachment:
    """A file for a model to look at. `media_type` is such as "image/png" or "application/pdf"."""

    media_type: str
    data: bytes = field(repr=False)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @functools.cached_property
    def _pixels(self) -> tuple[int, int] | None:
        try:
            return _pixels(self.media_type, self.data)
        except (struct.error, IndexError):
            return None

    @functools.cached_property
    def _pdf(self) -> "_Pdf":
        return _read_pdf(self.data)


def recognise(data: bytes) -> Attachment | None:
    """By its first bytes, whatever its file was called."""
    return Attachment(kind, data) if (kind := media_type_of(data)) else None


def as_base64(attachment: Attachment) -> str:
    return base64.b64encode(attachment.data).decode()


def kind_of(attachment: Attachment) -> str:
    """For a message: "a PDF" or "a PNG image"."""
    return f"a {name_of(attachment.media_type)}"


def attachment_tokens(attachments: Sequence[Attachment]) -> int:
    """A guess for budgets and estimates. It is too rough to refuse a request as too long."""
    return sum(map(_tokens, attachments))


@dataclass(frozen=True)
class Limits:
    """What a provider takes in one request. Megabytes are counted in Base64, as they are sent."""

    request_mb: float = math.inf
    image_mb: float = math.inf
    image_side: float = math.inf
    pages: float = math.inf
    takes_encrypted: bool = True

    def fault(self, attachments: Sequence[Attachment]) -> str | None:
        """Why a row with these attachments can't be sent, and what to do."""
        for image in (each for each in attachments if each.media_type != PDF):
            if _sent_mb(image) > self.image_mb:
                size, most = len(image.data) / _MB, self.image_mb * 3 / 4
                return f"it has an image of {size:.1f} MB, and the model takes up to {most:g} MB (make it smaller)"
            if (pixels := image._pixels) and max(pixels) > self.image_side:
                return (
                    f"it has an image of {pixels[0]:,} by {pixels[1]:,} pixels, and the model takes up to "
                    f"{self.image_side:,} a side (make it smaller)"
                )
        if (sent := sum(map(_sent_mb, attachments))) > self.request_mb:
            size, most = sent * 3 / 4, self.request_mb * 3 / 4
            return f"its files come to {size:.1f} MB, and the model takes up to {most:g} MB at once (split it)"
        pdfs = [each._pdf for each in attachments if each.media_type == PDF]
        if not self.takes_encrypted and any(pdf.is_encrypted for pdf in pdfs):
            return "it has an encrypted PDF, which the model can't open (save it without its password)"
        if (pages := sum(pdf.pages for pdf in pdfs)) > self.pages:
            return f"it has {pages:,} pages of PDF, and the model takes up to {self.pages:,} (split it)"
        return None


@dataclass(frozen=True)
class _Pdf:
    pages: int
    is_encrypted: bool


def _sent_mb(attachment: Attachment) -> float:
    return 4 * math.ceil(len(attachment.data) / 3) / _MB


def _tokens(attachment: Attachment) -> int:
    if attachment.media_type == PDF:
        return attachment._pdf.pages * _PAGE_TOKENS
    if (pixels := attachment._pixels) is None:
        return _MOST_IMAGE_TOKENS
    return min(math.prod(math.ceil(side / _PIXELS_A_TOKEN) for side in pixels), _MOST_IMAGE_TOKENS)


def _read_pdf(data: bytes) -> _Pdf:
    try:
        from pypdf import PdfReader

        with quiet("pypdf"):
            reader = PdfReader(io.BytesIO(data))
            return _Pdf(1, True) if reader.is_encrypted else _Pdf(max(len(reader.pages), 1), False)
    except Exception:  # pypdf is an extra, and a damaged file makes it raise almost anything.
        pages = len(re.findall(rb"/Type\s*/Page\b", data))  # It misses those in compressed streams.
        return _Pdf(max(pages, 1), re.search(rb"/Encrypt\s*(\d+ \d+ R|<<)", data) is not None)


def _pixels(media_type: str, data: bytes) -> tuple[int, int] | None:
    """Width and height."""
    if media_type == "image/jpeg":
        at = 2
        while data[at] == 0xFF and data[at + 1] not in _JPEG_FRAMES:
            at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
        height, width = struct.unpack_from(">HH", data, at + 5)
        return (width, height) if data[at] == 0xFF else None
    if media_type == "image/gif":
        return struct.unpack_from("<HH", data, 6)
    match data[12:16]:
        case b"IHDR":
            return struct.unpack_from(">II", data, 16)
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return int.from_bytes(data[24:27], "little") + 1, int.from_bytes(data[27:30], "little") + 1
    return None

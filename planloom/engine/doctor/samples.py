"""A small call of each primitive, with its right answer."""

import struct
import zlib
from dataclasses import dataclass
from typing import Any

_LATE, _CHARGED = "My parcel is a week late.", "You charged my card twice."
_TOPIC = {"instructions": "What is it about?", "categories": ["billing", "delivery"]}
_TOTAL = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}


@dataclass(frozen=True)
class Sample:
    """`expected` is None where any answer will do."""

    primitive: str
    arguments: dict[str, Any]
    expected: list[Any] | None


def _red_square(side: int = 64) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\xff\0\0" * side) * side)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND")))


def _page(line: str) -> bytes:
    drawing = f"BT /F 14 Tf 20 45 Td ({line}) Tj ET"
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 200 100] /Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        font,
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def _total_of(invoice: str | bytes) -> Sample:
    arguments = {"json_schema": _TOTAL, "instructions": "Find the total.", "inputs": [invoice]}
    return Sample("extract", arguments, [{"total": 42}])


def samples() -> dict[str, Sample]:
    """By the kind of request that each makes."""
    pack = {"inputs_to_classify": [_LATE, _CHARGED], "rows_per_request": 2}
    firms = {"inputs": ["Birch Ltd"], "candidates": ["Acme Inc", "Birch Limited"]}
    square = {"inputs_to_classify": [_red_square()], "categories": ["blue", "green", "red"]}
    return {
        "classify": Sample("classify", _TOPIC | {"inputs_to_classify": [_LATE]}, ["delivery"]),
        "extract": _total_of("Invoice total: 42"),
        "summarize": Sample("summarize", {"instructions": "Use three words.", "inputs": [_LATE]}, None),
        "match": Sample("match", {"instructions": "Find the same company.", **firms}, [1]),
        "pack": Sample("classify", _TOPIC | pack, ["delivery", "billing"]),
        "image": Sample("classify", {"instructions": "What colour is it?", **square}, ["red"]),
        "pdf": _total_of(_page("Invoice total: 42")),
    }

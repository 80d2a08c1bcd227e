"""Small images and PDFs. The PNG and the PDF are whole; the others have only what tells their type and size."""

import io
import struct
import zlib

from pypdf import PdfWriter


def png(width=4, height=4, shade=0, padding=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes([shade]) * width) * height))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + (chunk(b"paDd", bytes(padding)) if padding else b"")
        + pixels
        + chunk(b"IEND", b"")
    )


def jpeg(width=4, height=4):
    """Its Exif segment holds a thumbnail of another size, as a camera's does."""
    thumbnail = b"Exif\0\0\xff\xd8\xff\xc0" + struct.pack(">HBHH", 11, 8, 1, 1)
    exif = b"\xff\xe1" + struct.pack(">H", len(thumbnail) + 2) + thumbnail
    return b"\xff\xd8" + exif + b"\xff\xff\xc2" + struct.pack(">HBHHB", 11, 8, height, width, 1) + b"\x01\x11\0\xff\xd9"


def gif(width=4, height=4):
    return b"GIF89a" + struct.pack("<HH", width, height) + b"\0\0\0;"


def webp(width=4, height=4, form="VP8L"):
    body = {
        "VP8 ": b"\0\0\0\x9d\x01\x2a" + struct.pack("<HH", width, height),
        "VP8L": b"\x2f" + struct.pack("<I", width - 1 | height - 1 << 14),
        "VP8X": bytes(4) + (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little"),
    }[form]
    return b"RIFF" + struct.pack("<I", len(body) + 12) + b"WEBP" + form.encode() + struct.pack("<I", len(body)) + body


def pdf(pages=1, password=None):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    if password is not None:
        writer.encrypt(password, algorithm="RC4-128")
    writer.write(file)
    return file.getvalue()

"""The records of one sheet of an .xls workbook, for the facts that Calamine doesn't give.

The file is a small file system ([MS-CFB]) whose stream "Workbook" is a series of records ([MS-XLS]).
"""

import struct
from collections.abc import Iterator
from itertools import islice

_BOUND_SHEET, _BEGIN, _END = 0x85, 0x809, 0xA
_LAST_SECTOR = 0xFFFFFFFA
_MINI_SECTOR, _MINI_LIMIT = 64, 4096


def sheet_records(file: bytes, sheet: str) -> Iterator[tuple[int, bytes]]:
    """Each record's type and data. Raises struct.error or LookupError if the file is damaged."""
    stream = _workbook_stream(file)
    for kind, data in _records(stream, 0):
        if kind == _BOUND_SHEET and data[8:].decode("utf-16-le" if data[7] & 1 else "latin-1", "replace") == sheet:
            yield from _records(stream, int.from_bytes(data[:4], "little"))
            return


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    depth = 0  # A chart's records are nested in its sheet's.
    while at < len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        depth += (kind == _BEGIN) - (kind == _END)
        if depth <= 0:
            return
        yield kind, stream[at + 4 : (at := at + 4 + size)]


def _workbook_stream(file: bytes) -> bytes:
    size = 512 if file[30] == 9 else 4096

    def sector(number: int) -> bytes:
        return file[(number + 1) * size : (number + 2) * size]

    directory_at, _, _, mini_table_at, _, more_at = struct.unpack_from("<6I", file, 48)
    listed, most = list(_numbers(file[76:512])), len(file) // size
    while more_at < _LAST_SECTOR and len(listed) < most:
        *more, more_at = _numbers(sector(more_at))
        listed += more
    table = _numbers(b"".join(sector(number) for number in listed[:most] if number < _LAST_SECTOR))

    def chain(start: int) -> bytes:
        return b"".join(map(sector, islice(_linked(table, start), most)))

    directory = chain(directory_at)
    entries = {
        directory[at : at + 18]: struct.unpack_from("<II", directory, at + 116) for at in range(0, len(directory), 128)
    }
    start, length = entries["Workbook\0".encode("utf-16-le")]
    if length >= _MINI_LIMIT:
        return chain(start)[:length]
    small, links = chain(struct.unpack_from("<I", directory, 116)[0]), _numbers(chain(mini_table_at))
    places = islice(_linked(links, start), _MINI_LIMIT // _MINI_SECTOR)
    return b"".join(small[at * _MINI_SECTOR : (at + 1) * _MINI_SECTOR] for at in places)[:length]


def _numbers(data: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(data) // 4}I", data)


def _linked(table: tuple[int, ...], at: int) -> Iterator[int]:
    while at < _LAST_SECTOR:
        yield at
        at = table[at]

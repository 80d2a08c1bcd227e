"""Gzip and zip files, unpacked under a limit. A member's name is only ever a label, never a path on the disk."""

import gzip
import hashlib
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from planloom import cancellation
from planloom.data.files.formats import UnreadableFile, limits
from planloom.data.files.stamp import settled_stamp

_BLOCK = 2**20
# Python unpacks the other methods in one piece, however large.
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
_DAMAGED = zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, KeyError, UnicodeError, RuntimeError


class Stored(NamedTuple):
    """Where a file's bytes are: at `path`, which may be gzipped, or in a member of that zip file."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        """That of the plain file."""
        name = PurePosixPath(self.member).name if self.member else self.path.name
        return name[:-3] if name.lower().endswith(".gz") else name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()

    @property
    def is_packed(self) -> bool:
        return self.member is not None or self.name != self.path.name


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def members(path: Path) -> list[str]:
    """The files in a zip file, without those that macOS adds."""
    with _unpacking(), zipfile.ZipFile(path) as archive:
        found = [member for member in archive.infolist() if not member.is_dir()]
    if len(found) > limits.MAX_MEMBERS:
        raise limits.PastLimit(f"It holds more than the limit of {limits.MAX_MEMBERS:,} files. Unpack it.")
    limits.require_unpacked(sum(member.file_size for member in found), path.stat().st_size)
    names = [member.filename for member in found if not member.filename.startswith("__MACOSX/")]
    if len(set(names)) < len(names):
        raise UnreadableFile("It holds two files of one name. Zip them again.")
    return sorted(names)


def unpacked(file: Stored, cache_dir: Path) -> Path:
    """The plain file: itself, or a copy in the cache that lasts until it changes."""
    if not file.is_packed:
        return file.path
    copy = _Copy(file, cache_dir, repr(settled_stamp(file.path)))
    if copy.is_current():
        return copy.path
    with _unpacking():
        if file.member is None:
            with gzip.open(file.path) as packed:
                copy.write(packed)
            return copy.path
        with zipfile.ZipFile(file.path) as archive:
            _unzip(archive, copy)
            # Opening a zip file lists all of it, so its small files of the same kind are unpacked while it is open.
            for member in archive.infolist():
                is_kin = member.filename.lower().endswith(file.suffix) and member.compress_type in _METHODS
                other = copy._replace(file=Stored(file.path, member.filename))
                if is_kin and member.file_size < _BLOCK and not other.is_current():
                    with suppress(*_DAMAGED):  # It is reported when it is wanted.
                        _unzip(archive, other)
    return copy.path


class RawFiles:
    """Files' bytes as they stand, with a member's taken out of its zip file. Each zip file is opened once."""

    def __init__(self) -> None:
        self._archives: dict[Path, zipfile.ZipFile] = {}

    def size(self, file: Stored) -> int:
        if file.member is None:
            return file.path.stat().st_size
        with _unpacking():
            return self._archive(file.path).getinfo(file.member).file_size

    def content(self, file: Stored) -> bytes:
        if file.member is None:
            return file.path.read_bytes()
        with _unpacking(), _open_member(self._archive(file.path), file.member) as member:
            return member.read(self.size(file))  # With a size, no more than that is ever unpacked.

    def close(self) -> None:
        for archive in self._archives.values():
            archive.close()

    def _archive(self, path: Path) -> zipfile.ZipFile:
        if path not in self._archives:
            self._archives[path] = zipfile.ZipFile(path)
        return self._archives[path]


class _Copy(NamedTuple):
    file: Stored
    cache_dir: Path
    version: str

    @property
    def path(self) -> Path:
        return self.cache_dir / f"unpacked_{_digest(self.file)}" / re.sub(r"[^\w. -]", "_", self.file.name)[-60:]

    def is_current(self) -> bool:
        origin = self.path.with_name("origin")
        return self.path.exists() and origin.exists() and origin.read_text() == self.version

    def write(self, packed: IO[bytes] | gzip.GzipFile) -> None:
        self.cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.cache_dir) as scratch:
            draft, packed_size = Path(scratch, "draft"), self.file.path.stat().st_size
            with draft.open("wb") as plain:
                while block := packed.read(_BLOCK):
                    cancellation.check()
                    limits.require_unpacked(plain.tell() + len(block), packed_size)
                    plain.write(block)
            # Another process may by now be reading its own copy, which must not change under it.
            if not self.is_current():
                self.path.parent.mkdir(exist_ok=True)
                draft.replace(self.path)
                self.path.with_name("origin").write_text(self.version)


def _unzip(archive: zipfile.ZipFile, copy: _Copy) -> None:
    name = str(copy.file.member)
    with _open_member(archive, name) as packed:
        copy.write(gzip.GzipFile(fileobj=packed) if name.lower().endswith(".gz") else packed)


def _open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    if archive.getinfo(name).compress_type not in _METHODS:
        raise UnreadableFile("It is packed by another method than Deflate. Unpack it, or zip it again.")
    return archive.open(name)


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        reason = "has a password" if "encrypted" in str(error) else f"is damaged or cut short ({error})"
        raise UnreadableFile(f"The archive {reason}. Unpack it, or pack it again.") from None


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]

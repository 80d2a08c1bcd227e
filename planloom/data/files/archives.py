"""Gzip and zip files, unpacked under a limit. A member's name is only ever a label, never a path on the disk."""

import gzip
import hashlib
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from planloom import cancellation
from planloom.data.files.formats import UnreadableFile, limits
from planloom.data.files.stamp import settled_stamp

_BLOCK = 2**20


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
    limits.require_unpacked(sum(member.file_size for member in found), path.stat().st_size)
    names = [member.filename for member in found if not member.filename.startswith("__MACOSX/")]
    if len(set(names)) < len(names):
        raise UnreadableFile("It holds two files of one name. Zip them again.")
    return sorted(names)


def unpacked(file: Stored, cache_dir: Path) -> Path:
    """The plain file: itself, or a copy in the cache that lasts until it changes."""
    if not file.is_packed:
        return file.path
    folder, version = cache_dir / f"unpacked_{_digest(file)}", repr(settled_stamp(file.path))
    target, origin = folder / re.sub(r"[^\w. -]", "_", file.name)[-60:], folder / "origin"

    def is_current() -> bool:
        return target.exists() and origin.exists() and origin.read_text() == version

    if not is_current():
        cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_dir) as scratch:
            draft, packed_size = Path(scratch, "draft"), file.path.stat().st_size
            with _unpacking(), _opened(file) as packed, draft.open("wb") as plain:
                while block := packed.read(_BLOCK):
                    cancellation.check()
                    limits.require_unpacked(plain.tell() + len(block), packed_size)
                    plain.write(block)
            # Another process may by now be reading its own copy, which must not change under it.
            if not is_current():
                folder.mkdir(exist_ok=True)
                draft.replace(target)
                origin.write_text(version)
    return target


@contextmanager
def _opened(file: Stored) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if file.member is None:
        with gzip.open(file.path) as stream:
            yield stream
    else:
        with zipfile.ZipFile(file.path) as archive:
            # Python unpacks the other methods in one piece, however large.
            if archive.getinfo(file.member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UnreadableFile("It is packed by another method than Deflate. Unpack it, or zip it again.")
            with archive.open(file.member) as member:
                yield gzip.GzipFile(fileobj=member) if file.member.lower().endswith(".gz") else member


@contextmanager
def _unpacking() -> Iterator[None]:
    damaged = zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, KeyError, UnicodeError
    try:
        yield
    except (*damaged, RuntimeError) as error:
        reason = "has a password" if "encrypted" in str(error) else f"is damaged or cut short ({error})"
        raise UnreadableFile(f"The archive {reason}. Unpack it, or pack it again.") from None


def _digest(value: object) -> str:
    return hashlib.sha256(os.fsencode(repr(value))).hexdigest()[:20]

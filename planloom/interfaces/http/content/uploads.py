"""A request's body as an artifact's content. The client's name for the file gives its format, and is never a path."""

import json
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import anyio
from fastapi import Request
from starlette.requests import ClientDisconnect

from planloom.data.files.formats import FORMATS, is_workbook
from planloom.engine.internal import Settings, read_settings
from planloom.errors import StorageError, UsageError
from planloom.interfaces.http.content import reader
from planloom.interfaces.http.errors import Refusal
from planloom.text import decode
from planloom.values import Table

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".log")
_STEM = "planloom-upload"
_SECONDS = 600
# Arrow and its threads reserve this much before they hold any data.
_READER_MB = 1536


@dataclass(frozen=True)
class Upload:
    """`options` are those of docs/reference/file-formats.md, as pairs of name and value."""

    filename: str
    sheet: str | None
    options: list[tuple[str, str]]

    def __post_init__(self) -> None:
        if (
            self.suffix not in (known := dict.fromkeys((*FORMATS, *_TEXT_SUFFIXES, ".zip")))
            and self.suffix.removesuffix(".gz") not in FORMATS
        ):
            raise self._fault(f"It is of no known format. Its name must end in one of {', '.join(known)} or .gz.")
        if self.sheet is not None and self.suffix in _TEXT_SUFFIXES:
            raise self._fault(f"A {self.suffix} file has no sheets. Leave `sheet` out.")
        if self.sheet is not None and re.search(r"[/?\x00]", self.sheet):
            raise self._fault("A sheet's name has no / or ? in it. Check `sheet`.")
        for name, _ in self.options if self.suffix in _TEXT_SUFFIXES else ():
            if name != "encoding":
                raise self._fault(f'The option "{name}" doesn\'t apply to a {self.suffix} file. Leave it out.')

    @property
    def suffix(self) -> str:
        """Such as `.csv` or `.csv.gz`."""
        found = re.search(r"\.\w+(\.gz)?\Z", self.filename.lower())
        return found[0] if found else ""

    @asynccontextmanager
    async def received(self, request: Request) -> AsyncIterator[Path]:
        """The body, in a file that is removed afterwards."""
        try:
            async with anyio.TemporaryDirectory(prefix=f"{_STEM}-") as folder:
                path = Path(folder, _STEM + self.suffix)
                async with await anyio.open_file(path, "wb") as file:
                    async for chunk in request.stream():
                        await file.write(chunk)
                yield path
        except ClientDisconnect:
            raise self._fault("It did not arrive whole. Send it again.") from None
        except OSError as error:
            message = f"The server could not take in {self.filename}: {error.strerror}. Free some disk space."
            raise StorageError(message) from error

    def read(self, path: Path, settings: Settings) -> tuple[Table | str, list[str]]:
        """The content, and the warnings about how it was read."""
        if not path.stat().st_size:
            raise self._fault("It is empty. Send the file itself as the request's body.")
        return self._text(path.read_bytes()) if self.suffix in _TEXT_SUFFIXES else self._table(path, settings)

    def _text(self, data: bytes) -> tuple[str, list[str]]:
        named = dict(self.options).get("encoding")
        with suppress(ValueError, LookupError):
            text, guess = decode(data, named)
            if "\0" not in text:
                return text, [f"{self.filename}: {guess} If that is wrong, give `encoding`."] if guess else []
        raise self._fault(f"It is not text in {named or 'a usual encoding'}. Save it as UTF-8, or give its `encoding`.")

    def _table(self, path: Path, settings: Settings) -> tuple[Table, list[str]]:
        most_bytes = int(settings.max_value_mb * 2**20)
        too_large = Refusal(
            413,
            "TooLarge",
            f"{self.filename} can't be imported. Unpacked, it is more than the server takes (max_value_mb is "
            f"{settings.max_value_mb:g}, and memory_mb is {settings.memory_mb}). Send fewer rows or columns.",
        )
        if (is_workbook(path) or self.suffix == ".zip") and _unpacked_bytes(path) > most_bytes:
            raise too_large
        location = path.name + ("" if self.sheet is None else f"#{self.sheet}")
        location += f"?{urlencode(self.options, quote_via=quote)}" if self.options else ""
        reading = vars(read_settings(settings))
        limits = {"most_bytes": most_bytes, "memory_bytes": (settings.memory_mb + _READER_MB) * 2**20}
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", reader.__name__],
                input=json.dumps({"location": location, "reading": reading, "seconds": _SECONDS, **limits}).encode(),
                capture_output=True,
                cwd=path.parent,
                env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": str(path.parent)},
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise self._fault(f"It was not read in {_SECONDS} seconds. Send it in parts, or as Parquet.") from None
        if done.returncode > 0:
            raise self._fault("Its reader failed. Check that the file is whole, and is what its name says.")
        # A library that is refused memory aborts.
        outcome: dict[str, Any] = {"too_large": True} if done.returncode else json.loads(done.stdout)
        if "too_large" in outcome:
            raise too_large
        if "error" in outcome:
            raise self._fault(self._renamed(outcome["error"].removeprefix(f"{location} can't be imported. "), path))
        warnings = [
            self._renamed(each.replace(f"{location}: ", f"{path.name}: "), path) for each in outcome["warnings"]
        ]
        return Table.from_ipc(path.with_name(reader.TABLE).read_bytes()), warnings

    def _renamed(self, message: str, path: Path) -> str:
        """The reader's words, about the client's file and not the server's copy."""
        message = message.replace(f"{path.parent.resolve()}/", "").replace(f"{path.parent}/", "")
        return message.replace(f'"{path.name}#', '"sheet=').replace(path.name, self.filename)

    def _fault(self, reason: str) -> UsageError:
        return UsageError(f"{self.filename} can't be imported. {reason}")


def _unpacked_bytes(path: Path) -> int:
    """By the archive's own account, which makes for a quick refusal. The reader's limits hold if it lies."""
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
        return 0

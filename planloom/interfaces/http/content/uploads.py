"""A request's body as an artifact's content. The client's name for the file gives its format, and is never a path."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import anyio
from fastapi import Request
from starlette.requests import ClientDisconnect

from planloom.data.files.formats import FORMATS, is_workbook, options_for
from planloom.data.files.formats.limits import unpacked_bytes
from planloom.data.files.formats.options import NAMES
from planloom.engine.internal import Settings, read_settings
from planloom.errors import StorageError, UsageError
from planloom.interfaces.http.content import reader
from planloom.interfaces.http.errors import Refusal
from planloom.text import decode
from planloom.values import Table

_TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".log")
_STEM = "planloom-upload"
_SECONDS, _CHECK_SECONDS = 600, 0.1
# A table in a zip file may be in a folder of it.
_NOT_IN_MEMBERS = r"[?\x00]|(^|/)\.\.(/|$)"
# Arrow and its threads reserve this much before they hold any data.
_READER_MB = 1536


@dataclass(frozen=True)
class Content:
    """What a file holds. `data` is None if it can't be read, and then `problem` says why."""

    data: Table | str | None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    sheets: list[str] = field(default_factory=list)
    problem: str | None = None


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
        if self.sheet is not None and not self._has_sheets and not re.fullmatch(rf"{self._stem}(_\d+)?", self.sheet):
            raise self._fault(f"A {self.suffix} file has no sheets. Leave `sheet` out.")
        if self.sheet is not None and re.search(_NOT_IN_MEMBERS if self.suffix == ".zip" else r"[/?\x00]", self.sheet):
            raise self._fault("A sheet's name has no / or ? in it. Check `sheet`.")
        for name, _ in self.options if self.suffix in _TEXT_SUFFIXES else ():
            if name != "encoding":
                raise self._fault(f'The option "{name}" doesn\'t apply to a {self.suffix} file. Leave it out.')

    @property
    def suffix(self) -> str:
        """Such as `.csv` or `.csv.gz`."""
        found = re.search(r"\.\w+(\.gz)?\Z", self.filename.lower())
        return found[0] if found else ""

    @property
    def _has_sheets(self) -> bool:
        """Whether its tables have names of their own. Those of any other file are named after it: `sales_2`."""
        return self.suffix == ".zip" or is_workbook(Path(_STEM + self.suffix.removesuffix(".gz")))

    @property
    def _stem(self) -> str:
        return re.sub(r"\W+", "_", self.filename[: -len(self.suffix)]).strip("_") or "table"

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

    @property
    def applicable(self) -> Sequence[str]:
        """The names of the options that bear on this format."""
        if self.suffix in _TEXT_SUFFIXES:
            return ["encoding"]
        return NAMES if self.suffix == ".zip" else options_for(self.suffix.removesuffix(".gz"))

    def read(self, path: Path, settings: Settings, is_abandoned: Callable[[], bool], *, lists_sheets: bool) -> Content:
        """It stops once `is_abandoned`. If it `lists_sheets`, the first of them is read unless another is named."""
        if not path.stat().st_size:
            raise self._fault("The file is empty.")
        if self.suffix in _TEXT_SUFFIXES:
            return self._text(path.read_bytes())
        return self._table(path, settings, is_abandoned, lists_sheets)

    def _text(self, data: bytes) -> Content:
        named = dict(self.options).get("encoding")
        with suppress(ValueError, LookupError):
            text, guess = decode(data, named)
            if "\0" not in text:
                return Content(text, [f"{self.filename}: {guess} If that is wrong, give `encoding`."] if guess else [])
        fault = self._fault(
            f"It is not text in {named or 'a usual encoding'}. Save it as UTF-8, or give its `encoding`."
        )
        return Content(None, problem=str(fault))

    def _table(self, path: Path, settings: Settings, is_abandoned: Callable[[], bool], lists_sheets: bool) -> Content:
        most_bytes = int(settings.max_value_mb * 2**20)
        too_large = Refusal(
            413,
            "TooLarge",
            f"{self.filename} can't be imported. Unpacked, it is more than the server takes "
            f"({settings.max_value_mb:,g} MB for a table, and {settings.memory_mb:,} MB to read it). "
            "Send fewer rows or columns.",
        )
        if (is_workbook(path) or self.suffix == ".zip") and unpacked_bytes(path) > most_bytes:
            raise too_large
        request = {
            "file": path.name,
            "sheet": self.sheet if self._has_sheets else self.sheet and self.sheet.replace(self._stem, _STEM, 1),
            "options": f"?{urlencode(self.options, quote_via=quote)}" if self.options else "",
            "lists_sheets": lists_sheets,
            "reading": vars(read_settings(settings)),
            "seconds": _SECONDS,
            "most_bytes": most_bytes,
            "memory_bytes": (settings.memory_mb + _READER_MB) * 2**20,
        }
        if "too_large" in (outcome := self._run_reader(request, path.parent, is_abandoned)):
            raise too_large
        sheets = [name if self._has_sheets else name.replace(_STEM, self._stem) for name in outcome.get("sheets", [])]
        if "error" in outcome:
            reason = re.sub(rf"\A{_STEM}.*? can't be imported\. ", "", outcome["error"])
            return Content(None, sheets=sheets, problem=str(self._fault(self._renamed(reason, path))))
        warnings, notes = ([self._renamed(each, path) for each in outcome[name]] for name in ("warnings", "notes"))
        return Content(
            Table.from_ipc(path.with_name(reader.TABLE).read_bytes()), warnings, notes, outcome["units"], sheets
        )

    def _run_reader(self, request: dict[str, Any], folder: Path, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
        (folder / reader.REQUEST).write_text(json.dumps(request))
        with subprocess.Popen(
            [sys.executable, "-P", "-m", reader.__name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env={"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": str(folder)},
        ) as process:
            try:
                said = self._reply(process, is_abandoned)
            finally:
                process.kill()
        if process.returncode > 0:
            raise self._fault("Its reader failed. Check that the file is whole, and is what its name says.")
        # A library that is refused memory aborts.
        return {"too_large": True} if process.returncode else dict(json.loads(said))

    def _reply(self, process: "subprocess.Popen[bytes]", is_abandoned: Callable[[], bool]) -> bytes:
        deadline = time.monotonic() + _SECONDS
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.communicate(timeout=_CHECK_SECONDS)[0]
            if is_abandoned():
                raise ClientDisconnect
            if time.monotonic() > deadline:
                raise self._fault(f"It was not read in {_SECONDS} seconds. Send it in parts, or as Parquet.")

    def _renamed(self, message: str, path: Path) -> str:
        """The reader's words, about the client's file and not the server's copy."""
        message = message.replace(f"{path.parent.resolve()}/", "").replace(f"{path.parent}/", "")
        return message.replace(f'"{path.name}#', '"sheet=').replace(path.name, self.filename).replace(_STEM, self._stem)

    def _fault(self, reason: str) -> UsageError:
        return UsageError(f"{self.filename} can't be imported. {reason}")

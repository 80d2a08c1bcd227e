"""A run as one file that replays anywhere.

It is a zip of `run.json` (the format's version, the parameters, the ending and the libraries' versions), `plan.py`,
`journal.jsonl` and `blobs/`. Tables are Arrow streams, because what one expands to can be told before reading it.

A bundle is untrusted. It is read into memory under a limit and never extracted, and every part is checked as a
worker's bytes are.
"""

import base64
import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from planloom.engine.execution.replay.bundle_format import FORMAT, CallRecord, RunRecord
from planloom.engine.execution.replay.policy import Recording
from planloom.errors import LimitError, UsageError
from planloom.sandbox.decode_budget import DecodeBudget
from planloom.storage.blobs import digest_of
from planloom.storage.packing import packed_bytes, unpack
from planloom.storage.runs import Entry, RunRow
from planloom.text import short_repr, shorten
from planloom.values import Table, decode
from planloom.values.serialization import from_inline

_MB = 2**20
# Parsed JSON takes several times its text's size.
_JSON_WEIGHT = 4
_NO_ACCESS: dict[str, Any] = {"tools": [], "sources": [], "context": {}, "limits": {}}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, RuntimeError, OSError, OverflowError)


def write(recording: Recording, blobs: Iterable[str], file: BinaryIO) -> None:
    """The owner, the thread, the key and the tools' context stay behind."""
    row = recording.row
    run = {name: getattr(row, name) for name in RunRecord.model_fields if hasattr(row, name)}
    run |= {"format": FORMAT, "params": _text(row.params), "artifacts": recording.digests}
    run["terms"] = {name: value for name, value in row.terms.items() if name != "access"}
    run["decisions"] = [{name: each[name] for name in each if name not in ("owner", "label")} for each in row.decisions]
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("run.json", json.dumps(run, indent=1))
        archive.writestr("plan.py", row.source.encode(errors="surrogatepass"))
        with archive.open("journal.jsonl", "w", force_zip64=True) as journal:
            for entry in recording.entries:
                call = entry._asdict() | {"arguments": _text(entry.arguments), "result": _text(entry.result)}
                journal.write(json.dumps(call).encode() + b"\n")
        for name in blobs:
            is_table = name.endswith(".parquet")
            pieces = recording.blobs.table(name).ipc_pieces() if is_table else [recording.blobs.content(name)]
            with archive.open(_member(name), "w", force_zip64=True) as blob:
                for piece in pieces:
                    blob.write(piece)


def read(path: Path, owner: str, memory_mb: float) -> Recording:
    try:
        file = path.open("rb")
    except (OSError, ValueError) as error:
        raise UsageError(f"The bundle {path} can't be read: {getattr(error, 'strerror', error)}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _recording(_Archive(archive, memory_mb * _MB), owner)
    except _Newer as newer:
        raise UsageError(
            f"The bundle {path} was written by a newer Planloom (format {newer}; this one reads up to {FORMAT}). "
            "Upgrade Planloom to replay it."
        ) from None
    except (LimitError, MemoryError):
        raise UsageError(
            f"The bundle {path} is too large: it would take more than {memory_mb:,} MB. If you trust it, raise the "
            "setting memory_mb."
        ) from None
    except _DAMAGE as error:
        raise UsageError(f"{path} is damaged, or is not a bundle ({_reason(error)}). Export the run again.") from None


class _Newer(Exception):
    pass


class _Archive:
    """The bundle's members, and its blobs as a journal reads them. Each is checked when first met, and then kept."""

    def __init__(self, archive: zipfile.ZipFile, room: float) -> None:
        self._archive, self._room = archive, room
        self._tables: dict[str, Table] = {}
        self._contents: dict[str, bytes] = {}

    def member(self, name: str) -> bytes:
        info = self._archive.getinfo(name)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("a member is compressed in an unknown way")
        with self._archive.open(info) as file:
            # With no size given, it would inflate whatever is there before looking at the size that is claimed.
            return file.read(info.file_size + 1)

    def require_room(self) -> None:
        members = self._archive.infolist()
        if sum(info.file_size * (_JSON_WEIGHT if ".json" in info.filename else 1) for info in members) > self._room:
            raise LimitError

    def vetted(self, text: str) -> bytes:
        data = base64.b64decode(text, validate=True)
        allowance = DecodeBudget(self._room)
        allowance.admit_packed(packed_bytes(data, self))

        def inline(reference: bytes) -> Table:
            allowance.admit_stream(reference[1:])
            return from_inline(reference)

        unpack(data, self, allowance.admit_boxed, inline)
        return data

    def table(self, name: str) -> Table:
        if name not in self._tables:
            data = self.member(_member(name))
            DecodeBudget(self._room).admit_stream(data)
            self._tables[name] = Table.from_ipc(data)
            _require_digest(name, self._tables[name].digest)
        return self._tables[name]

    def content(self, name: str) -> bytes:
        if name not in self._contents:
            self._contents[name] = self.member(_member(name))
            _require_digest(name, hashlib.sha256(self._contents[name]).hexdigest())
        return self._contents[name]


def _recording(archive: _Archive, owner: str) -> Recording:
    archive.require_room()
    fields = json.loads(archive.member("run.json"))
    if isinstance(fields, dict) and type(version := fields.get("format")) is int and version > FORMAT:
        raise _Newer(version)
    run = RunRecord.model_validate(fields).model_dump()
    digests, _ = run.pop("artifacts"), run.pop("format")
    run |= {"params": archive.vetted(run["params"]), "terms": {**run["terms"], "access": _NO_ACCESS}}
    if not isinstance(decode(run["params"]), dict):
        raise ValueError("its parameters are not a dict")
    row = RunRow(owner=owner, source=archive.member("plan.py").decode(errors="surrogatepass"), **run)
    entries = []
    for line in archive.member("journal.jsonl").splitlines():
        call = CallRecord.model_validate(json.loads(line)).model_dump(exclude_unset=True)
        call |= {name: call[name] and archive.vetted(call[name]) for name in ("arguments", "result")}
        entries.append(Entry(**call))
    return Recording(row, sorted(entries, key=lambda entry: entry.position), digests, archive)


def _member(blob: str) -> str:
    return f"blobs/{blob.replace('.parquet', '.arrows')}"


def _require_digest(name: str, digest: str) -> None:
    if digest != digest_of(name):
        raise UsageError("a blob's content is not what was exported")


def _text(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        return f"{short_repr('.'.join(map(str, fault['loc'])), 80)}: {fault['msg']}"
    return shorten(str(error).strip('".'), 200)

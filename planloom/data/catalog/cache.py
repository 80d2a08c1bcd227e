"""One source's part of the catalog, kept on disk for other processes. A missing or damaged file is only a miss."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from planloom.data.catalog.records import ColumnInfo, Relationship, TableInfo

# Raise it when the same data would be described differently.
_FORMAT = 1


@dataclass(frozen=True)
class Reading:
    """What was found in a source, and when."""

    tables: tuple[TableInfo, ...]
    links: tuple[Relationship, ...]
    time: float


def load(path: Path, key: str) -> Reading | None:
    try:
        stored = json.loads(path.read_bytes())
        if stored["key"] != [_FORMAT, key]:
            return None
        tables = tuple(
            TableInfo(**_frozen(table | {"columns": [ColumnInfo(**_frozen(column)) for column in table["columns"]]}))
            for table in stored["tables"]
        )
        return Reading(tables, tuple(Relationship(**_frozen(link)) for link in stored["links"]), float(stored["time"]))
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None


def save(path: Path, key: str, reading: Reading) -> None:
    text = json.dumps({"key": [_FORMAT, key], **vars(reading)}, default=vars, separators=(",", ":"))
    with suppress(OSError):  # On a full or read-only disk, the next process reads the source again.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_text(text)
            draft.replace(path)


def discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}

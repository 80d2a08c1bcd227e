"""An artifact's content, checked and held in memory until it is saved."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any, cast

from planloom.artifacts.charts import checked_spec
from planloom.errors import UsageError
from planloom.storage.artifacts import ArtifactRow
from planloom.storage.blobs import Blobs
from planloom.storage.database import new_id
from planloom.text import short_repr
from planloom.values import Table

_IDENTIFIER = re.compile(r"\w[\w.-]{0,127}")


def checked_identifier(identifier: object) -> str:
    if not isinstance(identifier, str) or not _IDENTIFIER.fullmatch(identifier):
        raise UsageError(
            f"{identifier!r} can't identify an artifact. Use up to 128 letters, digits, underscores, hyphens "
            'and dots, such as "late_orders".'
        )
    return identifier


@dataclass(frozen=True)
class Draft:
    identifier: str
    title: str
    kind: str
    digest: str
    content: Table | str
    details: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_identifier(self.identifier)
        if not isinstance(self.title, str):
            raise UsageError(f"An artifact's title is text, not {type(self.title).__name__}.")

    @classmethod
    def table(cls, identifier: str, title: str, data: Any) -> "Draft":
        from planloom.values import tables

        table = Table.of(data)
        for name in tables.mixed_columns(table.arrow):
            cells = tables.cells_of(table.arrow.field(name), table.arrow[name])
            examples = {type(cell): cell for cell in cells if cell is not None}
            shown = " and ".join(f"{short_repr(cell, 40)}" for cell in list(examples.values())[:3])
            raise UsageError(
                f'The column "{name}" of "{identifier}" holds values of different kinds ({shown}), so it '
                "can't be stored. Convert them to one type, such as text."
            )
        details = {"row_count": table.arrow.num_rows, "columns": tables.column_types(table.arrow)}
        return cls(identifier, title, "table", table.digest, table, details)

    @classmethod
    def text(cls, identifier: str, title: str, text: object) -> "Draft":
        if not isinstance(text, str):
            raise UsageError(f'The text of "{identifier}" must be a string, not {type(text).__name__}.')
        return cls(identifier, title, "text", hashlib.sha256(_utf8(text)).hexdigest(), text)

    @classmethod
    def chart(cls, identifier: str, title: str, spec: object, data: Any, timezone: str = "UTC") -> "Draft":
        rows = cls.table(identifier, title, data)
        text = checked_spec(identifier, spec, cast(Table, rows.content))
        digest = hashlib.sha256(json.dumps([rows.digest, json.loads(text)], sort_keys=True).encode()).hexdigest()
        details = {**rows.details, "spec": text, "timezone": timezone}
        return cls(identifier, title, "chart", digest, rows.content, details)

    def write(self, blobs: Blobs, holder: str, owner: str, thread: str, run_id: str | None) -> ArtifactRow:
        """Writes the content under `holder`'s claim, and gives the row that would make it an artifact."""
        if isinstance(self.content, Table):
            blob = blobs.put_table(self.content, holder)
        else:
            blob = blobs.put_bytes(_utf8(self.content), ".txt", holder)
        described = (self.identifier, self.title, self.kind, self.digest, blob, self.details)
        return ArtifactRow(new_id("artifact"), owner, thread, *described, run_id)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")

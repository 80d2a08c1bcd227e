"""One version of an artifact. Its content is read when asked for."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom.artifacts.draft import Draft
from planloom.errors import PlanloomError, UsageError
from planloom.paths import as_path
from planloom.storage.artifacts import ArtifactRow
from planloom.storage.blobs import Blobs
from planloom.values import Table, jsonable

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Artifact:
    """`kind` is `table`, `text` or `chart`. `version` is None for one that its run never published."""

    identifier: str
    title: str
    kind: str
    version: int | None
    digest: str = field(repr=False)
    run_id: str | None
    thread: str | None
    created: datetime = field(repr=False)
    _id: str | None = field(repr=False)
    _details: dict[str, Any] = field(repr=False, compare=False)
    # Given a number of rows, it may stop after that many.
    _load: Callable[[int | None], Table | str] = field(repr=False, compare=False)

    @cached_property
    def text(self) -> str | None:
        """A text artifact's text. None for the other kinds."""
        return str(self._load(None)) if self.kind == "text" else None

    @property
    def spec(self) -> dict[str, Any] | None:
        """A chart's Vega-Lite spec, without the data. None for the other kinds."""
        return json.loads(self._details["spec"]) if self.kind == "chart" else None

    @property
    def row_count(self) -> int | None:
        return self._details.get("row_count")

    @property
    def columns(self) -> dict[str, str]:
        """Each column's name and type."""
        return dict(self._details.get("columns", {}))

    def rows(self) -> list[dict[str, Any]]:
        return list(self._table().shaped("rows").open())

    def head(self, count: int = 10) -> list[dict[str, Any]]:
        """The first rows, without reading the rest."""
        return list(Table(self._table(count).arrow.slice(0, count), "rows").open())

    def to_pandas(self) -> "pd.DataFrame":
        frame: pd.DataFrame = self._table().shaped("frame").open()
        return frame

    def to_arrow(self) -> "pa.Table":
        """A column that Arrow has no exact type for comes in the nearest one, which may be text."""
        from planloom.values.tables import portable

        return portable(self._table().arrow)

    def export(self, path: str | Path, *, excel: bool = False, decimal: str = ".") -> Path:
        """Writes a table as .csv, .json, .jsonl, .parquet or .xlsx, by the suffix, and a text as it is.

        A chart goes as .svg, .png or .json (a standalone Vega-Lite spec). A table's other suffixes give its data.
        With `excel`, a .csv file is written for Excel to open. `decimal=","` then gives decimal commas and semicolons.
        """
        from planloom.artifacts.export import export, export_chart, export_for_excel

        path = as_path(path, "path")
        if excel:
            export_for_excel(self.identifier, self._load(None), path, decimal)
        elif decimal != ".":
            raise UsageError('The option "decimal" is for a CSV file for Excel. Give "excel" too.')
        elif (spec := self.spec) is not None:
            export_chart(self.identifier, self.title, spec, self._table(), self._timezone, path)
        else:
            export(self.identifier, self._load(None), path)
        return path

    def to_dict(self) -> dict[str, Any]:
        """The fields as JSON values, without the rows."""
        names = [name for name in self.__dataclass_fields__ if not name.startswith("_")]
        return {name: jsonable(getattr(self, name)) for name in [*names, "row_count", "columns", "text", "spec"]}

    def _repr_html_(self) -> str:
        from planloom.artifacts.drawing import compact_picture, standalone
        from planloom.display import notebook

        picture = obstacle = None
        if (spec := self.spec) is not None:
            try:
                chart = standalone("", spec, self._table(), self._timezone)
                picture = notebook.image_address(*compact_picture(self.identifier, chart))
            except PlanloomError as error:
                obstacle = error
        return notebook.html("artifact", artifact=self, picture=picture, obstacle=obstacle)

    @property
    def _timezone(self) -> str | None:
        """Of the run that made a chart. Those that 0.1.0 stored have none."""
        return self._details.get("timezone")

    def _table(self, rows: int | None = None) -> Table:
        content = self._load(rows)
        if not isinstance(content, Table):
            raise UsageError(f'The artifact "{self.identifier}" is text, not a table. Read its `text`.')
        return content


def stored(row: ArtifactRow, blobs: Blobs) -> Artifact:
    def load(rows: int | None) -> Table | str:
        if row.kind == "text":
            return blobs.content(row.blob).decode(errors="surrogatepass")
        return blobs.table(row.blob, rows=rows)

    described = (row.identifier, row.title, row.kind, row.version, row.digest, row.run_id, row.thread or None)
    return Artifact(*described, datetime.fromisoformat(row.created), row.id, row.details, load)


def unsaved(draft: Draft, run_id: str, created: datetime) -> Artifact:
    described = (draft.identifier, draft.title, draft.kind, None, draft.digest, run_id, None)
    return Artifact(*described, created, None, draft.details, lambda rows: draft.content)


def draft_of(artifact: Artifact) -> Draft:
    """The artifact, read into memory."""
    details = {name: value for name, value in artifact._details.items() if name != "copy_of"}
    return Draft(artifact.identifier, artifact.title, artifact.kind, artifact.digest, artifact._load(None), details)

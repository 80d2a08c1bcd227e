"""A data file or a workbook as a source, and what they share with a folder. Each use checks for changes."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planloom import cancellation
from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.catalog.profile import SAMPLED_ROWS
from planloom.data.files.archives import Stored
from planloom.data.files.reader import FileReader, Part, ReadFailure
from planloom.data.files.stamp import settled_stamp
from planloom.data.names import find, quoted
from planloom.data.records import Doubt, QueryContext, Source, TableInfo
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.files.conversion import DataFile

_NUMBERED = re.compile(r"(.+?)(_\d+)+", re.DOTALL)


class FileSource(Backend):
    """The first table of each file or sheet is named without reading it. Those below or beside it are `name_2` on."""

    has_cells = True

    def __init__(self, name: str, source: Source, path: Path, reader: FileReader) -> None:
        super().__init__(name, source)
        self.path = path
        self._reader = reader

    @abstractmethod
    def _firsts(self) -> Mapping[str, Part]: ...

    def version(self) -> Hashable:
        with self._reader.reading(self.path.name):
            return settled_stamp(self.path), self._reader.options

    def persistent_version(self, version: Hashable) -> Hashable:
        return version

    def tables(self) -> Sequence[str]:
        return self.permitted(self._with_later_tables(self._firsts()))

    def find_table(self, name: str) -> str | None:
        if self.source.tables is not None:
            return super().find_table(name)
        return find(name, self._firsts()) or find(name, self._near(name))

    def columns(self, table: str) -> Sequence[str]:
        names = self._reader.columns(self.part(table))
        # Among several tables, each may lack the column.
        options = self._reader.options
        is_alone = options.text and self.sole_table() and len(self.tables()) == 1
        if is_alone and (complaint := options.unknown_column(names)):
            raise ToolError(f'In source "{self.name}", {complaint}')
        return names

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        return self._scan(table, self._reader.load(self.part(table), request.columns), request)

    def describe(self, table: str) -> TableInfo:
        return self._described(table, self._reader.load(self.part(table)))

    def cells(self, table: str) -> list[list[Any]]:
        part = self.part(table)
        if self.source.tables is not None:
            stack = self._with_later_tables(self._firsts(), only=[part._replace(position=0)])
            if not all(find(name, self.source.tables) for name in stack):
                raise ToolError(f"{self.label(table)} shares its cells with a table that the source doesn't list.")
        return self._reader.cells(part)

    def parts(self, beside: str | None = None) -> dict[str, Part]:
        """Each table of a file by name, or those in the same file or sheet as that one."""
        if beside is not None and beside not in self._firsts():
            return self._near(beside)
        return self._with_later_tables(self._firsts(), None if beside is None else [self._firsts()[beside]])

    def part_at(self, path: str) -> Part | None:
        """The table of the file that has this path within the source, if there is one."""
        return None

    def cells_at(self, path: str) -> Callable[[], list[list[Any]]] | None:
        return partial(self._reader.cells, part) if (part := self.part_at(path)) else None

    def close(self) -> None:
        self._reader.forget()

    def part(self, table: str) -> Part:
        part = self._firsts().get(table) or self._near(table).get(table)
        if part is None:
            raise ToolError(f"The file of {self.label(table)} has just been removed or changed.")
        return part

    def _near(self, name: str) -> dict[str, Part]:
        """The tables of those files and sheets that could hold one of this name. No other is read."""
        if not (numbered := _NUMBERED.fullmatch(name.lower())):
            return {}
        firsts = self._firsts()
        return self._with_later_tables(
            firsts, [firsts[each] for each in firsts if each.lower().startswith(numbered[1])]
        )

    def _with_later_tables(self, firsts: Mapping[str, Part], only: Iterable[Part] | None = None) -> dict[str, Part]:
        parts, taken, chosen = {}, set(map(str.lower, self._taken())), set(firsts.values() if only is None else only)
        for name, first in firsts.items():
            if first in chosen:
                cancellation.check()
                parts[name] = first
                # A damaged file stays listed, and fails only the queries that use it.
                with suppress(ReadFailure):
                    for part in self._reader.stack(first)[1:] if self._reader.options.tidies else ():
                        parts[claim(f"{name}_{part.position + 1}", taken)] = part
        return parts

    def _taken(self) -> Iterable[str]:
        return self._firsts()

    def _scan(self, table: str, file: DataFile, request: ScanRequest, more: Sequence[Doubt] = ()) -> Scan:
        doubts = [doubt for doubt in (*file.findings.doubts, *more) if doubt.column in (None, *request.columns)]
        return Scan(file.parquet, doubts=tuple(replace(doubt, table=self.label(table)) for doubt in doubts))

    def _described(self, table: str, file: DataFile, more: Sequence[Doubt] = ()) -> TableInfo:
        from planloom.data.catalog.arrow import describe

        with self._reader.reading(self.label(table)):
            info = describe(table, self.sql_name(table), file.head(SAMPLED_ROWS), file.parquet.rows)
        found = file.findings
        columns = tuple(
            replace(column, unit=found.units.get(column.name), text_because=found.text_because.get(column.name))
            for column in info.columns
        )
        doubts = dict.fromkeys(doubt.text for doubt in (*found.doubts, *more))
        advice = dict.fromkeys(doubt.advice for doubt in (*found.doubts, *more) if doubt.advice)
        return replace(info, columns=columns, notes=tuple(found.notes), doubts=tuple(doubts), _advice=tuple(advice))


class FileBackend(FileSource):
    is_table = True

    def __init__(self, name: str, source: Source, path: Path, reader: FileReader) -> None:
        super().__init__(name, source, path, reader)
        self.kind = Stored(path).suffix.removeprefix(".")

    def label(self, table: str) -> str:
        return self.name if table == self.name else f"{self.name}.{table}"

    def sql_name(self, table: str) -> str:
        return quoted(self.name) if table == self.name else f"{quoted(self.name)}.{quoted(table)}"

    def _firsts(self) -> Mapping[str, Part]:
        return {self.name: Part(Stored(self.path))}


class WorkbookBackend(FileSource):
    """Each sheet that isn't empty is a table."""

    def __init__(self, name: str, source: Source, path: Path, reader: FileReader) -> None:
        super().__init__(name, source, path, reader)
        self.kind = Stored(path).suffix.removeprefix(".")

    def sole_table(self) -> str | None:
        tables = list(self._firsts() if self.source.tables is None else self.tables())
        return tables[0] if len(tables) == 1 else None

    def _firsts(self) -> Mapping[str, Part]:
        file = Stored(self.path)
        return {sheet: Part(file, sheet) for sheet in self._reader.sheets(file)}


def claim(name: str, taken: set[str]) -> str:
    """The name, with a number if it is taken. `taken` is in lower case, and gains it."""
    free, number = name, 1
    while free.lower() in taken:
        free = f"{name}_{(number := number + 1)}"
    taken.add(free.lower())
    return free

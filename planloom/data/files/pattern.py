"""The files that match a pattern, such as `exports/*.csv`, as one table. Each use matches it again."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from planloom.data.backend import Backend, Scan, ScanRequest
from planloom.data.files.backend import FileSource
from planloom.data.files.families import Families, Family
from planloom.data.files.listing import Listing, cited
from planloom.data.files.reader import FileReader, Part
from planloom.data.files.stamp import settled_stamp
from planloom.data.records import QueryContext, Source, TableInfo
from planloom.errors import ToolError


def split_pattern(path: Path) -> tuple[Path, str] | None:
    """The deepest folder that exists and the rest, if that is a pattern. A name that exists is never one."""
    if not glob.has_magic(str(path)) or os.path.exists(path):  # noqa: PTH110 (Path's can raise)
        return None
    root = next(filter(os.path.isdir, path.parents))
    pattern = str(path.relative_to(root))
    return (root, pattern) if glob.has_magic(pattern) else None


def matches(root: Path, pattern: str) -> list[Path]:
    return [path for path in _found(root, pattern) if not path.is_dir()]


def _near_misses(root: Path, pattern: str) -> dict[str, str]:
    """What its writer may well think that the pattern covers, each with the reason that it doesn't."""
    found = _found(root, pattern)
    misses = {cited(path, root): "It is a folder." for path in found if "**" not in pattern and path.is_dir()}
    if suffix := re.search(r"\.[A-Za-z]+\Z", pattern):
        any_case = pattern[: suffix.start()] + re.sub("[a-z]", lambda c: f"[{c[0]}{c[0].upper()}]", suffix[0].lower())
        for path in sorted({*matches(root, any_case), *matches(root, f"{any_case}.gz")} - set(found)):
            misses[cited(path, root)] = f"Its name doesn't end in exactly {suffix[0]}."
    return misses


def _found(root: Path, pattern: str) -> list[Path]:
    paths = {root / name for name in glob.iglob(pattern, root_dir=root, recursive=True)}  # noqa: PTH207 (Path's finds hidden files)
    return sorted(paths)


class GlobBackend(FileSource):
    kind = "glob"
    is_table = True

    def __init__(self, name: str, source: Source, root: Path, pattern: str, reader: FileReader) -> None:
        super().__init__(name, source, root, reader)
        self._pattern = pattern

    def version(self) -> Hashable:
        with self._reader.reading(self._pattern):
            stamps = tuple((path, settled_stamp(path)) for path in matches(self.path, self._pattern))
            return stamps, tuple(_near_misses(self.path, self._pattern)), self._reader.options

    def tables(self) -> Sequence[str]:
        return [self.name]

    def find_table(self, name: str) -> str | None:
        return Backend.find_table(self, name)

    def skipped(self) -> Sequence[str]:
        return [f"{path}: {reason}" for path, reason in self.listing().skipped.items()]

    def columns(self, table: str) -> Sequence[str]:
        names = self._reader.load_family(self._pattern, self._family().members).parquet.columns
        if complaint := self._reader.options.unknown_column(names):
            raise ToolError(f'In source "{self.name}", {complaint}')
        return names

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        family = self._family()
        return self._scan(table, self._reader.load_family(self._pattern, family.members), request, family.doubts)

    def describe(self, table: str) -> TableInfo:
        family = self._family()
        info = self._described(table, self._reader.load_family(self._pattern, family.members), family.doubts)
        return replace(info, notes=(*info.notes, family.note))

    def cells(self, table: str) -> list[list[Any]]:
        members = self._family().members
        if len(members) > 1:
            raise self._family().has_no_cells(self.name, self.name)
        return self._reader.cells(next(iter(members.values())))

    def part_at(self, path: str) -> Part | None:
        return self._family().members.get(path)

    def _firsts(self) -> Mapping[str, Part]:
        return {}

    def listing(self) -> Listing:
        found = Listing(self._reader)
        with self._reader.reading(self._pattern):
            found.add_matches(self.path, matches(self.path, self._pattern))
            found.skipped |= _near_misses(self.path, self._pattern)
        return found

    def _family(self) -> Family:
        with self._reader.reading(self._pattern):
            return Families(self.listing(), self._reader).of_all()

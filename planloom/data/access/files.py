"""Limits a file, a workbook or a folder, in which one row can be read under several names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from planloom import cancellation
from planloom.data.access.backend import LimitedBackend, overlap
from planloom.data.access.in_duckdb import LimitedInDuckDB
from planloom.data.access.rules import Filter, Layout, Limit, RuleError, words
from planloom.data.files.archives import Stored
from planloom.data.files.backend import FileSource
from planloom.data.files.documents import TYPES
from planloom.data.files.folder import FolderBackend
from planloom.data.files.pattern import GlobBackend
from planloom.data.files.reader import Part
from planloom.data.records import QueryContext, TableInfo
from planloom.data.sql.session import literal
from planloom.errors import ToolError

_OWN_RULE = 'A rule of its own, even "true", would let the role read it.'


class LimitedFiles(LimitedInDuckDB):
    has_cells = True
    _whole: FileSource

    def find_table(self, name: str) -> str | None:
        self._layout()
        return self._if_known(self._whole.find_table(name))

    def find_qualified(self, name: str) -> str | None:
        self._layout()
        return self._if_known(self._whole.find_qualified(name))

    def yields(self, table: str) -> bool:
        return self._whole.yields(table)

    def cells(self, table: str) -> list[list[Any]]:
        """Those of a sheet on which the role sees everything."""
        self.limit(table)
        layout, parts = self._layout(), self._whole.parts()
        beside = [name for name, part in parts.items() if table in parts and _sheet(part) == _sheet(parts[table])]
        if not beside or any(layout.limits.get(name, True) for name in beside):
            raise ToolError(
                f'The role "{self.role}" can\'t read the cells of {self.label(table)}, as it may not see them all. '
                "Read the table with run_sql."
            )
        return self._whole.cells(table)

    def cells_at(self, path: str) -> Callable[[], list[list[Any]]] | None:
        wanted, listed = self._whole.part_at(path), self.tables()
        table = next((name for name, part in self._whole.parts().items() if part == wanted and name in listed), None)
        return None if table is None else lambda: self.cells(table)

    @property
    def folder(self) -> Path | None:
        return self._whole.folder

    def visible_pages(self, context: QueryContext) -> Mapping[str, Collection[int | None]]:
        self._layout()
        table = self._whole.documents if isinstance(self._whole, FolderBackend) else None
        pages: dict[str, set[int | None]] = defaultdict(set)
        if table and self._if_known(table):
            if self.limit(table).hidden:
                raise ToolError(f'The role "{self.role}" sees only part of {self.label(table)}. Read it with run_sql.')
            found = self.query_as_role(f"SELECT path, page FROM {self.sql_name(table)}", context).table
            for row in found.to_pylist():
                pages[row["path"]].add(row["page"])
        return dict(pages)

    def limited_files(self) -> set[Path]:
        whole, ruled = self._whole, self._own_limits()
        with self._unquoted():
            if isinstance(whole, GlobBackend):
                return {file.path.resolve() for file in whole.listing().files.values()} if ruled else set()
            files = {part.file for name, part in whole.parts().items() if name.lower() in ruled}
            if isinstance(whole, FolderBackend):
                files |= {p.file for name, each in whole.families().items() if name.lower() in ruled for p in each[0]}
                if ruled.keys() & {whole.documents, whole.files_table()}:
                    files |= set(whole.listing().files.values()) - {part.file for part in whole.parts().values()}
        return {file.path.resolve() for file in files}

    def _limited_elsewhere(self) -> set[Path]:
        """Those of its files that the role's rules limit as a part of another source."""
        others = (each for each in self._peers.backends if isinstance(each, LimitedBackend) and each is not self)
        return {path for each in others if overlap(each._whole, self._whole) for path in each.limited_files()}

    def _own_limits(self) -> dict[str, Limit]:
        with self._unquoted():
            return super()._own_limits()

    def _lay_out(self, limits: dict[str, Limit]) -> Layout:
        with self._unquoted():
            whole = self._whole
            layout, parts = super()._lay_out(limits), whole.parts()
            families = whole.families() if isinstance(whole, FolderBackend) else {}
            unlisted = [*families, whole.files_table()] if isinstance(whole, FolderBackend) else []
            layout.limits |= {
                name: limits.get(name.lower(), Limit()) for name in unlisted if whole.find_qualified(name)
            }
        ruled = {table: limit for table, limit in layout.limits.items() if limit}
        members = {name: {part} for name, part in parts.items()} | {name: each[0] for name, each in families.items()}
        covered: dict[Part, list[str]] = defaultdict(list)
        near: dict[Hashable, str] = {}
        for table in sorted(ruled.keys() & members.keys()):
            for part in members[table]:
                covered[part].append(table)
                near[_sheet(part)] = table
            near |= dict.fromkeys(map(_sheet, families[table][1] if table in families else ()), table)
        unlisted_members, elsewhere = set(), self._limited_elsewhere()
        by_file, by_document = self._filtered_by_path(ruled)
        if isinstance(whole, GlobBackend) and not ruled:
            members[self.name] = {Part(file) for file in whole.listing().files.values()}
        for table in layout.limits.keys() & members.keys():
            holders = [set(covered.get(part, ())) for part in members[table]]
            shared = set.intersection(*holders)
            if beside := sorted(set.union(*holders) - shared):
                layout.withhold(table, f"it holds the rows of {self.label(beside[0])}. Query its files one by one.")
            elif shared and table in parts and table not in ruled and _read_filenames(map(ruled.__getitem__, shared)):
                layout.withhold(table, f"its rule reads a column that only {self.label(min(shared))} has. Query that.")
            elif shared:
                layout.limits[table] = reduce(or_, (ruled[each] for each in sorted(shared)))
                unlisted_members |= {table} - ruled.keys()  # A file's name is one of its family's values.
            elif any(part.file.path.resolve() in elsewhere for part in members[table]):
                layout.withhold(table, f"its file is limited as a part of another source. {_OWN_RULE}")
            elif rivals := sorted({near[sheet] for sheet in map(_sheet, members[table]) if sheet in near}):
                layout.withhold(table, f"it lies with {self.label(rivals[0])}, and may hold its rows. {_OWN_RULE}")
            elif rival := by_file or (any(part.file.suffix in TYPES for part in members[table]) and by_document):
                layout.withhold(table, f"the rule for {self.label(rival)} may be meant for its file. {_OWN_RULE}")
        layout.listed = [table for table in layout.listed if table not in unlisted_members]
        if isinstance(whole, FolderBackend):
            closed = {part.file for part in parts.values() if _sheet(part) in near}
            closed |= {
                file for file in whole.listing().files.values() if elsewhere and file.path.resolve() in elsewhere
            }
            self._limit_contents(whole, layout, ruled, closed)
        return layout

    def _filtered_by_path(self, ruled: Mapping[str, Limit]) -> tuple[str | None, str | None]:
        """The tables of a folder's files and of its documents, each only if a filter leaves some out."""
        if not isinstance(folder := self._whole, FolderBackend):
            return None, None
        narrowed = {table for table, limit in ruled.items() if _narrows(limit)}
        files, documents = folder.files_table(), folder.documents
        return files if files in narrowed else None, documents if documents in narrowed else None

    def _limit_contents(
        self, folder: FolderBackend, layout: Layout, ruled: Mapping[str, Limit], closed: set[Stored]
    ) -> None:
        """The tables of a folder's documents and of its files' bytes. `closed` are those that are limited."""
        documents, files, listing = folder.documents, folder.files_table(), folder.listing()
        reason = f"it may hold the contents of files that are limited. {_OWN_RULE}"
        # A text file that stops being read as a table is a document.
        is_exposed = files in ruled or any(file.suffix in TYPES for file in closed)
        if documents and documents in layout.limits and documents not in ruled and is_exposed:
            layout.withhold(documents, reason)
        if files not in ruled:
            if files in layout.limits:
                layout.withhold(files, reason)
            return
        # Whatever its own rule says, it has the bytes of no file that the role sees only in part.
        tests = [f"path NOT IN ({_listed(path for path, file in listing.files.items() if file in closed)})"]
        if documents and (limit := ruled.get(documents)):
            named = {word for each in limit.filters for word in words(each.sql, "duckdb")}
            test = f"path NOT IN ({_listed(listing.documents)})"
            if limit.hidden or limit.is_absent or named & {"page", "text"}:
                tests.append(test)
            elif files not in named:
                tests.append(f"({test} OR path IN (SELECT path FROM {self.sql_name(documents)}))")
        layout.limits[files] |= Limit(filters=(Filter(self.label(files), files, " AND ".join(tests)),))

    def _describe(self, table: str, limit: Limit) -> TableInfo:
        info = super()._describe(table, limit)
        return info if info.family in set(map(self.sql_name, self.tables())) else replace(info, family=None)

    @contextmanager
    def _unquoted(self) -> Iterator[None]:
        """A reader's errors quote the file."""
        try:
            yield
        except RuleError:
            raise
        except ToolError as error:
            cancellation.check()
            message = f'Source "{self.name}" can\'t be read for the role "{self.role}". `planloom doctor` says why.'
            raise RuleError(message, str(error)) from None


def _sheet(part: Part) -> Hashable:
    """The same for the tables of one file or sheet, whichever link leads to it."""
    return part.file.path.resolve(), part.file.member, part.sheet


def _narrows(limit: Limit) -> bool:
    return any(words(each.sql, "duckdb") != {"true"} for each in limit.filters)


def _read_filenames(limits: Iterable[Limit]) -> bool:
    return any("filename" in words(each.sql, "duckdb") for limit in limits for each in limit.filters)


def _listed(paths: Iterable[str]) -> str:
    return ", ".join(map(literal, ["", *sorted(paths)]))

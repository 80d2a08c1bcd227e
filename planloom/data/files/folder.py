"""A folder or a zip file as a source: a table for each data file and each family, one of documents and one of files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from planloom.data.backend import Scan, ScanRequest
from planloom.data.files import document_table, file_table
from planloom.data.files.archives import Stored
from planloom.data.files.backend import FileSource, claim
from planloom.data.files.families import Families, Family, are_alike, enclosing
from planloom.data.files.formats import FORMATS
from planloom.data.files.listing import Entry, Listing
from planloom.data.files.reader import Part, ReadFailure
from planloom.data.files.stamp import settled_stamp
from planloom.data.names import find, quoted, unique
from planloom.data.records import QueryContext, TableInfo
from planloom.errors import ToolError

if TYPE_CHECKING:
    from planloom.data.files.conversion import DataFile

# Files of these kinds, directly in the folder, are named first. No other file can take or change their names.
_NAMED_FIRST = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


@dataclass(frozen=True)
class _Names:
    """What each name means, as far as is known without reading a table."""

    listing: Listing
    firsts: dict[str, Part]
    folders: dict[str, str]
    """The name that each folder has if it is a family."""
    documents: str | None
    named_first: frozenset[str]


class FolderBackend(FileSource):
    """A file is `stem`, or `sub/stem` in a sub-folder. Where two share a stem, they are `a_csv` and `a_parquet`.

    A workbook of several sheets gives `stem_sheet` for each.
    """

    kind = "folder"
    _known: _Names | None = None
    # For describing every table at one version, without looking at every file again for each.
    _snapshot: tuple[_Names, Families] | None = None

    def version(self) -> Hashable:
        found = self._names().listing
        self._snapshot = None
        with self._reader.reading(self.path.name):
            stamps = tuple((path, entry.file, settled_stamp(entry.file.path)) for path, entry in found.data.items())
        return stamps, tuple(found.documents), tuple(found.skipped.items()), self._reader.options

    def tables(self) -> Sequence[str]:
        names, families = self._now()
        is_listed = families.is_worth_listing if self.source.tables is None else families.of
        united = [name for folder, name in names.folders.items() if is_listed(folder)]
        has_files = self.source.tables is not None or file_table.is_worth_listing(names.listing.files)
        own = filter(None, [names.documents, self.files_table() if has_files else None])
        return self.permitted([*self._with_later_tables(names.firsts), *united, *own])

    def find_table(self, name: str) -> str | None:
        found = super().find_table(name)
        return self._find_family(name) if not found and name.lower() == self.name.lower() else found

    def find_qualified(self, name: str) -> str | None:
        """A table deep in the folder may also go by the end of its path, if no other ends so."""
        documents = [each for each in [self._names().documents] if each and self._is_permitted(each)]
        if found := self.find_table(name) or self._find_family(name) or find(name, documents):
            return found
        if self._is_files_table(name.lower()) and self._is_permitted(name):
            return name.lower()
        ends = [table for table in self.tables() if table.lower().endswith(f"/{name.lower()}")]
        return ends[0] if len(ends) == 1 else None

    def yields(self, table: str) -> bool:
        return table not in self._names().named_first

    def sole_table(self) -> str | None:
        """That of a zip file with only one."""
        firsts = self._firsts() if self.path.is_file() else {}
        return self.find_table(next(iter(firsts))) if len(firsts) == 1 else None

    def label(self, table: str) -> str:
        return self.name if self._is_whole(table) else super().label(table)

    def sql_name(self, table: str) -> str:
        return quoted(self.name) if self._is_whole(table) else super().sql_name(table)

    def skipped(self) -> Sequence[str]:
        found = self._names().listing.skipped if self.source.tables is None else {}
        return [f"{path}: {reason}" for path, reason in found.items()]

    def columns(self, table: str) -> Sequence[str]:
        if table == self._names().documents:
            return document_table.COLUMNS
        if self._is_files_table(table):
            return file_table.COLUMNS
        family = self._family(table)
        return self._load(table, family).parquet.columns if family else super().columns(table)

    def scan(self, table: str, request: ScanRequest, context: QueryContext) -> Scan:
        if table == (names := self._names()).documents:
            scan = document_table.scan(names.listing.documents, request, self._reader, context)
            return replace(scan, doubts=tuple(replace(doubt, table=self.label(table)) for doubt in scan.doubts))
        if self._is_files_table(table):
            return file_table.scan(self.label(table), self._files_in(names.listing), request, self._reader, context)
        if family := self._family(table):
            return self._scan(table, self._load(table, family), request, family.doubts)
        return super().scan(table, request, context)

    def describe(self, table: str) -> TableInfo:
        snapshot = self._snapshot
        names, families = self._snapshot = snapshot if snapshot and snapshot[0] is self._known else self._now()
        if table == names.documents:
            return document_table.describe(table, self.sql_name(table), names.listing.documents)
        if self._is_files_table(table):
            return file_table.describe(table, self.sql_name(table), self._files_in(names.listing))
        folder = self._folder(table, names)
        if folder is not None and (family := families.of(folder)):
            info = self._described(table, self._load(table, family), family.doubts)
            info = replace(info, notes=(*info.notes, family.note))
            parts, above = family.members, enclosing(folder)[1:]
        else:
            part = names.firsts.get(table) or self.part(table)
            path = names.listing.path_of(part.file)
            info, parts = self._described(table, self._reader.load(part)), {path: part}
            above = enclosing(names.listing.data[path].folder)
        for folder in above:
            name, family = names.folders[folder], families.of(folder)
            if family and families.is_worth_listing(folder) and self._is_permitted(name):
                return replace(info, family=self.sql_name(name)) if parts.items() <= family.members.items() else info
        return info

    def cells(self, table: str) -> list[list[Any]]:
        if table == self._names().documents or self._is_files_table(table):
            raise ToolError(f"{self.label(table)} has no cells. Read it with run_sql.")
        if family := self._family(table):
            if len(family.members) > 1 or self.source.tables is not None:
                raise family.has_no_cells(self.label(table), self.name)
            return self._reader.cells(next(iter(family.members.values())))
        return super().cells(table)

    def part_at(self, path: str) -> Part | None:
        names, families = self._now()
        if (entry := names.listing.data.get(path)) is None or self.source.tables is not None:
            return None
        family = families.of(entry.folder)
        return family.members[path] if family and path in family.members else Part(entry.file)

    @property
    def folder(self) -> Path | None:
        return None if self.path.is_file() else self.path

    @property
    def documents(self) -> str | None:
        """The name of the table of its documents' text, if it has any."""
        return self._names().documents

    def files(self) -> list[str]:
        """The path of each data file."""
        return list(self._names().listing.data)

    def listing(self) -> Listing:
        return self._names().listing

    def families(self) -> dict[str, tuple[set[Part], set[Part]]]:
        """By each one's name, its members, and every table of the files in its folder and below."""
        names, families = self._now()
        within: dict[str, set[Part]] = {folder: set() for folder in names.folders}
        for part in self.parts().values():
            for folder in enclosing(names.listing.data[names.listing.path_of(part.file)].folder):
                within[folder].add(part)
        found = ((name, families.of(folder), within[folder]) for folder, name in names.folders.items())
        return {name: (set(family.members.values()), parts) for name, family, parts in found if family}

    def unread_files(self, labels: Collection[str], is_new: Callable[[str, Path], bool]) -> dict[str, list[str]]:
        """The new files that are like those of the tables with these labels, but in none. They go by their family."""
        tables = [label.partition(".")[2] or label for label in labels if label.partition(".")[0] == self.name]
        if not tables:
            return {}
        names, families = self._now()
        data, read = names.listing.data, dict[str, Part]()
        for table in tables:
            with suppress(ToolError):
                if family := self._family(table):
                    read |= family.members
                elif table != names.documents and not self._is_files_table(table):
                    part = self.part(table)
                    read[names.listing.path_of(part.file)] = part
        unread: dict[str, list[str]] = {}
        for path, entry in data.items():
            if read and path not in read and is_new(path, entry.file.path) and self._may_name(entry, names):
                with suppress(ToolError):
                    if (family_name := self._shared_family(path, read, names, families)) is not None:
                        unread.setdefault(family_name, []).append(path)
        return unread

    def close(self) -> None:
        super().close()
        self._known = self._snapshot = None

    def _shared_family(self, path: str, read: Mapping[str, Part], names: _Names, families: Families) -> str | None:
        """Its label, or "" for like-shaped neighbours in a folder that is no table, as most of its files differ."""
        data = names.listing.data
        for folder in enclosing(data[path].folder):
            family, name = families.of(folder), names.folders[folder]
            if family and path in family.members and read.keys() & family.members.keys():
                return self.label(name) if self._is_permitted(name) else ""
        shapes = [
            families.shapes(other)[part] for other, part in read.items() if data[other].folder == data[path].folder
        ]
        is_alike = shapes and any(are_alike(own, shape) for own in families.shapes(path).values() for shape in shapes)
        return "" if is_alike and len(shapes) > 1 else None

    def _may_name(self, entry: Entry, names: _Names) -> bool:
        if self.source.tables is None:
            return True
        own = [name for name, part in names.firsts.items() if part.file == entry.file]
        return any(map(self._is_permitted, [*own, *(names.folders[folder] for folder in enclosing(entry.folder))]))

    def _find_family(self, name: str) -> str | None:
        table = find(name, self._names().folders.values())
        return table if table and self._is_permitted(table) and self._family(table) else None

    def _is_permitted(self, table: str) -> bool:
        return self.source.tables is None or find(table, self.source.tables) is not None

    def _is_whole(self, table: str) -> bool:
        is_top = table == self.name and (self._known or self._names()).folders.get("") == table
        return is_top and not self._is_files_table(table)

    def _files_in(self, listing: Listing) -> Mapping[str, Stored]:
        """Where only some tables are allowed, no data file is: its bytes would give away its rows."""
        if self.source.tables is None:
            return listing.files
        return {path: file for path, file in listing.files.items() if path not in listing.data}

    def _is_files_table(self, table: str) -> bool:
        return table.startswith(file_table.NAME) and table == self.files_table()

    def files_table(self) -> str:
        """The name of the table of files, which gives way to any other table that a query could mean by it."""
        names = self._names()

        def is_taken(name: str) -> bool:
            families = [each for each in names.folders.values() if each.lower().rpartition("/")[2] == name]
            ends = (each.rpartition("/")[2] for each in (*names.firsts, *self._near(name)))
            return find(name, ends) is not None or any(map(self._family, families))

        return next(name for name in file_table.names() if not is_taken(name))

    def _firsts(self) -> Mapping[str, Part]:
        return self._names().firsts

    def _taken(self) -> Iterable[str]:
        names = self._names()
        return *names.firsts, *names.folders.values(), *filter(None, [names.documents])

    def _now(self) -> tuple[_Names, Families]:
        names = self._names()
        return names, Families(names.listing, self._reader)

    def _folder(self, table: str, names: _Names) -> str | None:
        return next((folder for folder, name in names.folders.items() if name == table), None)

    def _family(self, table: str) -> Family | None:
        folder = self._folder(table, self._names())
        return None if folder is None else self._now()[1].of(folder)

    def _load(self, table: str, family: Family) -> DataFile:
        folder = self._folder(table, self._names())
        members = {path.removeprefix(f"{folder}/"): part for path, part in family.members.items()}
        return self._reader.load_family(self.label(table), members)

    def _names(self) -> _Names:
        names = self._known
        if names is None or not names.listing.is_current():
            found = Listing(self._reader)
            with self._reader.reading(self.path.name):
                (found.add_zip if self.path.is_file() else found.add_folder)(self.path)
                names = self._known = self._named(found)
        return names

    def _named(self, found: Listing) -> _Names:
        def is_named_first(entry: Entry) -> bool:
            return not entry.folder and not entry.file.is_packed and entry.file.suffix in _NAMED_FIRST

        entries = list(found.data.values())
        early = self._stems([entry for entry in entries if is_named_first(entry)], [], found)
        firsts = dict(zip(unique([name for name, _ in early])[0], (part for _, part in early), strict=True))
        named_first = frozenset(firsts)
        taken, rivals = set(map(str.lower, firsts)), list(filter(is_named_first, entries))
        for name, part in self._stems([entry for entry in entries if not is_named_first(entry)], rivals, found):
            firsts[claim(name, taken)] = part
        documents = claim(document_table.NAME, taken) if found.documents else None
        below = dict.fromkeys(folder for entry in entries for folder in reversed(enclosing(entry.folder)))
        folders = {folder: claim(folder, taken) for folder in below if folder}
        top = claim(f"{self.name}_all" if self.name.lower() in taken else self.name, taken)
        return _Names(found, firsts, {"": top} | folders, documents, named_first)

    def _stems(self, entries: list[Entry], rivals: list[Entry], found: Listing) -> list[tuple[str, Part]]:
        shared, named = Counter((entry.folder, entry.stem.lower()) for entry in [*entries, *rivals]), []
        for entry in entries:
            stem, parts = str(PurePosixPath(entry.folder, entry.stem)), [Part(entry.file)]
            if shared[entry.folder, entry.stem.lower()] > 1:
                stem += f"_{entry.file.path.suffix[1:] if not entry.file.member else entry.file.suffix[1:]}"
            if FORMATS[entry.file.suffix] == "workbook":
                found.watch(entry.file.path)  # It can gain a sheet with no change to its folder.
                with suppress(ReadFailure):
                    parts = self._reader.firsts(entry.file)
            named += [(f"{stem}_{part.sheet}" if part.sheet else stem, part) for part in parts]
        return named

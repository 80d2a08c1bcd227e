"""Which of a folder's files are like-shaped, and so one table. Whatever that table leaves out is a doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from planloom import cancellation
from planloom.data.files.listing import Entry, Listing
from planloom.data.files.reader import FileReader, Part, reason_of
from planloom.data.names import listing as listed
from planloom.data.records import Doubt
from planloom.errors import ToolError, without_advice

Shape = frozenset[str]

_LEFT_OUT = "Files or tables were left out"
_COPY = re.compile(r"^copy of |( ?\(\d+\)|[ _-]+copy( \d+)?)$")
# These are named in the catalog, but nobody expects their rows in a total.
_NO_DATA = re.compile(
    r"(?i)\.(png|jpe?g|gif|svg|docx?|pptx?|py|sql|sh|toml|ya?ml|crc|md5)$|(^|/)(_SUCCESS|README|LICENSE)$"
)


@dataclass(frozen=True)
class Family:
    members: Mapping[str, Part]
    """By their paths from the top."""
    shape: Shape
    doubts: tuple[Doubt, ...] = ()

    @property
    def note(self) -> str:
        return f"It unites files ({len(self.members):,}). Its last column says which one a row is from."

    def has_no_cells(self, label: str, source: str) -> ToolError:
        return ToolError(
            f"{label} unites files, each with cells of its own. Name one by its path, as in "
            f'read_cells("{source}.{next(iter(self.members))}").'
        )


class Families:
    """Those of one listing, as the files are now."""

    def __init__(self, listing: Listing, reader: FileReader) -> None:
        self._listing, self._reader = listing, reader
        self._found: dict[str, Family | None] = {}
        self._files: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._below: dict[str, dict[str, None]] = defaultdict(dict)
        for path, entry in listing.data.items():
            self._files[entry.folder][path] = entry
            for folder in enclosing(entry.folder)[:-1]:
                self._below[enclosing(folder)[1]][folder] = None

    def of(self, folder: str) -> Family | None:
        """A folder's own files, if most are alike. With none, those of its sub-folders, if all of these are alike.

        Files beside a sub-folder are never united with it, since it may be an archive of the same rows.
        """
        if folder not in self._found:
            self._found[folder] = self._of_files(folder) if self._files[folder] else self._of_folders(folder)
        return self._found[folder]

    def is_worth_listing(self, folder: str) -> bool:
        """Whether it is a family of more than one file or sub-folder. The others only repeat a table."""
        family = self.of(folder)
        return family is not None and len(family.members if self._files[folder] else self._below[folder]) > 1

    def of_all(self) -> Family:
        """Every file, alike or not, as a glob asks. One that can't be read is an error, unless it is empty."""
        data = self._listing.data
        empty = [path for path, entry in data.items() if not entry.file.path.stat().st_size]
        shapes = {path: self.shapes(path) for path in data if path not in empty}
        if not shapes:
            raise ToolError(f'No file that holds a table matches the pattern of source "{self._reader.source}".')
        common = _commonest(shapes.values())
        members = {path: max(own, key=lambda part: _overlap(own[part], common)) for path, own in shapes.items()}
        left_out = {**self._listing.skipped, **dict.fromkeys(self._listing.documents, "It holds no table.")}
        return self._family(members, common, shapes, left_out | dict.fromkeys(empty, "It is empty."))

    def shapes(self, path: str) -> dict[Part, Shape]:
        """The column names of each table in a file."""
        parts = [
            part for first in self._reader.firsts(self._listing.data[path].file) for part in self._reader.stack(first)
        ]
        return {part: frozenset(map(str.lower, self._reader.header(part))) for part in parts}

    def _of_files(self, folder: str) -> Family | None:
        files, shapes, left_out = self._files[folder], {}, {}
        for path in files:
            try:
                shapes[path] = self.shapes(path)
            except ToolError as error:
                cancellation.check()
                left_out[path] = reason_of(error)
        if not shapes:  # Reading it then says what is wrong with them.
            return Family({path: Part(entry.file) for path, entry in files.items()}, frozenset())
        common, members = _commonest(shapes.values()), {}
        exact = [path for path, own in shapes.items() if common in own.values()]
        for path, own in shapes.items():
            part = max(own, key=lambda part: _overlap(own[part], common))
            # Two files with a few columns in common may be of different things, unless their names agree too.
            is_kin = len(exact) > 1 or _pattern(files[path].stem) == _pattern(files[exact[0]].stem)
            if own[part] == common or (is_kin and are_alike(own[part], common)):
                members[path] = part
            else:
                left_out[path] = "It has other columns."
        if 2 * len(members) <= len(shapes):
            return None
        suffixes = {part.file.suffix for part in members.values()}
        prose = {
            path: "It holds no table." for path, file in self._listing.documents.items() if file.suffix in suffixes
        }
        left_out |= _within(folder, prose) | _within(folder, self._listing.skipped)
        left_out |= {f"{below}/": "It is a sub-folder." for below in self._below[folder]}
        return self._family(members, common, shapes, left_out)

    def _of_folders(self, folder: str) -> Family | None:
        families = [family for below in self._below[folder] if (family := self.of(below))]
        if not families or len(families) < len(self._below[folder]):
            return None
        if not all(are_alike(family.shape, families[0].shape) for family in families):
            return None
        members = {path: part for family in families for path, part in family.members.items()}
        doubts = [*(doubt for family in families for doubt in family.doubts)]
        doubts += _left_out(_within(folder, self._listing.skipped))
        return Family(members, families[0].shape, tuple(dict.fromkeys(doubts)))

    def _family(
        self, members: dict[str, Part], shape: Shape, shapes: dict[str, dict[Part, Shape]], left_out: dict[str, str]
    ) -> Family:
        doubts, namesakes = list(_left_out(left_out)), defaultdict(list)
        for path, part in members.items():
            entry = self._listing.data[path]
            namesakes[entry.folder, _COPY.sub("", entry.stem.lower())].append(path)
            if others := [other.title for other in shapes[path] if other != part]:
                doubts.append(Doubt(_LEFT_OUT, f"Of {path}, only {part.title} is read, and not {listed(others)}."))
        for paths in namesakes.values():
            if len(paths) > 1:
                said = f"{listed(paths)} are all read, though by their names they may be copies of one file."
                doubts.append(Doubt("Files may be counted twice", said))
        return Family(members, shape, tuple(doubts))


def enclosing(folder: str) -> list[str]:
    """The folder, and each one above it, up to the top."""
    parts = folder.split("/") if folder else []
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


def are_alike(one: Shape, other: Shape) -> bool:
    """Whether they are the same but for a few columns that one of them has gained."""
    return (one <= other or other <= one) and _overlap(one, other) > 1 / 2


def _overlap(one: Shape, other: Shape) -> float:
    return len(one & other) / max(len(one | other), 1)


def _commonest(files: Iterable[dict[Part, Shape]]) -> Shape:
    """Of those that are equally common, the widest, as a cover sheet is narrow."""
    counts = Counter(shape for own in files for shape in dict.fromkeys(own.values()))
    return max(counts, key=lambda shape: (counts[shape], len(shape)))


def _pattern(stem: str) -> str:
    """A file's name, whatever its period."""
    return re.sub(r"\d+|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "#", stem.lower())


def _within(folder: str, reasons: Mapping[str, str]) -> dict[str, str]:
    """Those at any depth, since a sub-folder that holds nothing readable is otherwise unknown."""
    start = f"{folder}/" if folder else ""
    return {path: reason for path, reason in reasons.items() if path.replace(".zip/", "/").startswith(start)}


def _left_out(reasons: Mapping[str, str]) -> Iterator[Doubt]:
    for path, reason in reasons.items():
        name = PurePosixPath(path)
        if not _NO_DATA.search(path) and not (name.name.startswith(".") and not name.suffix):
            yield Doubt(_LEFT_OUT, f"{path} is not in it. {without_advice(reason)}")

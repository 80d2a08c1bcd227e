"""What is in a folder, a zip file or a glob's matches: data files, documents, and whatever is skipped, with why."""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from planloom import cancellation
from planloom.data.files import archives, documents
from planloom.data.files.archives import Stored
from planloom.data.files.file_table import IMAGE_SUFFIXES
from planloom.data.files.formats import FORMATS
from planloom.data.files.reader import FileReader, reason_of
from planloom.data.files.stamp import Stamp, settled_stamp, stamp
from planloom.errors import ToolError

# What systems, editors and Planloom leave in a folder. Nobody would look for it among the data.
_LITTER = (".planloom", ".ds_store", ".git", ".gitignore", ".gitkeep", "thumbs.db", "desktop.ini", "__pycache__")
# It may hold passwords, and a workspace is often in the folder that it reads.
_SETTINGS = "planloom.toml"


class Entry(NamedTuple):
    """A data file. A zip file counts as a folder, unless it holds only this file, which then takes its place."""

    file: Stored
    folder: str
    """Empty at the top."""
    stem: str


class Listing:
    """Everything goes by its path from the top, and in that order."""

    def __init__(self, reader: FileReader) -> None:
        self.data: dict[str, Entry] = {}
        self.documents: dict[str, Stored] = {}
        self.files: dict[str, Stored] = {}
        """All of them, of any format, but for what is hidden, is refused as a link, or is Planloom's settings."""
        self.skipped: dict[str, str] = {}
        self._reader = reader
        self._stamps: dict[Path, Stamp] = {}

    def is_current(self) -> bool:
        try:
            return all(stamp(path) == known for path, known in self._stamps.items())
        except OSError:
            return False

    def path_of(self, file: Stored) -> str:
        """Of a data file, once the listing is whole."""
        if file not in self._paths:
            raise ToolError(f"{file.name} has just been added. Try again.")
        return self._paths[file]

    @cached_property
    def _paths(self) -> dict[Stored, str]:
        return {entry.file: path for path, entry in self.data.items()}

    def watch(self, path: Path) -> None:
        """A change to this file or folder outdates the listing."""
        self._stamps[path] = settled_stamp(path)

    def add_folder(self, root: Path) -> None:
        real, pending = root.resolve(), [root]
        while pending:
            folder, below = pending.pop(), []
            try:
                self.watch(folder)
                paths = sorted(folder.iterdir())
            except OSError as error:
                if folder == root:
                    raise
                self.skipped[cited(folder, root)] = f"It can't be read: {error.strerror}."
                continue
            for path in paths:
                cancellation.check()
                if self._is_hidden(name := cited(path, root)):
                    continue
                if os.path.islink(path) and (refusal := _link_refusal(path, real, is_at_top=folder == root)):  # noqa: PTH114 (Path's can raise)
                    self.skipped[name] = refusal
                elif os.path.isdir(path):  # noqa: PTH112
                    below.append(path)
                else:
                    self._add_file(path, name)
            pending += reversed(below)

    def add_matches(self, root: Path, paths: Iterable[Path]) -> None:
        for path in paths:
            if not self._is_hidden(name := cited(path, root)):
                self._add_file(path, name)

    def add_zip(self, path: Path, name: str = "") -> None:
        """`name` is its own path, unless it is the top."""
        self.watch(path)
        with self._reader.reading(name or path.name):
            members = archives.members(path)
        before, place = len(self.data), PurePosixPath(name)
        for member in members:
            cancellation.check()
            if not self._is_hidden(cited_as := f"{name}/{member}" if name else member):
                inside = PurePosixPath(member.lstrip("/")).parent
                self._add(Stored(path, member), cited_as, place.with_suffix("") / inside if name else inside)
        if name and len(self.data) == before + 1:
            only, entry = self.data.popitem()
            stem = place.stem.removesuffix(entry.file.suffix)
            self.data[only] = Entry(entry.file, _folder(place.parent), stem)

    def _add_file(self, path: Path, name: str) -> None:
        try:
            if not path.is_file():
                self.skipped[name] = "It is not an ordinary file."
            elif archives.is_zip(path):
                self.add_zip(path, name)
            else:
                self._add(Stored(path), name, PurePosixPath(name).parent)
        except (OSError, ToolError) as error:
            cancellation.check()
            self.skipped[name] = reason_of(error)

    def _add(self, file: Stored, name: str, folder: PurePosixPath) -> None:
        if file.name.lower() != _SETTINGS:
            self.files[name] = file
        is_document = file.suffix in documents.TYPES
        if is_document and file.suffix in FORMATS:
            self.watch(file.path)
            is_document = not self._reader.holds_table(file)
        if is_document:
            self.documents[name] = file
        elif file.suffix in FORMATS:
            self.data[name] = Entry(file, _folder(folder), _storable(PurePosixPath(file.name).stem))
        elif file.suffix in IMAGE_SUFFIXES:
            self.skipped[name] = "It is an image, so it is only in the table of files."
        else:
            self.skipped[name] = "It is of no known format."

    def _is_hidden(self, name: str) -> bool:
        parts = [part for part in PurePosixPath(name).parts if part != ".."]
        if any(part.lower() in _LITTER or part.startswith(("~$", "._", ".~lock.")) for part in parts):
            return True
        if is_hidden := any(part.startswith(".") for part in parts):
            self.skipped[name] = "It is hidden."
        return is_hidden


def cited(path: Path, root: Path) -> str:
    return _storable(path.relative_to(root).as_posix())


def _storable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _folder(path: PurePosixPath) -> str:
    return "/".join(path.parts)


def _link_refusal(path: Path, real_root: Path, *, is_at_top: bool) -> str | None:
    """A link to a data file is followed only at the top, where whoever declares the folder sees it."""
    target = Path(os.path.realpath(path))
    if is_at_top and os.path.isfile(target) and Stored(path).suffix in FORMATS.keys() - documents.TYPES:  # noqa: PTH113
        return None
    if target.is_relative_to(real_root):
        return f"It is a link to {cited(target, real_root)}."
    return "It is a link that leads out of the folder."

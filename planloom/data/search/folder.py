"""The documents in a folder source and under it. Hidden ones are left out, and no link leads outside."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from planloom import cancellation
from planloom.data import Sources
from planloom.data.files.documents import TYPES
from planloom.data.files.listing import cited
from planloom.data.files.stamp import settled_stamp
from planloom.data.records import Doubt
from planloom.data.search import documents
from planloom.data.search.corpus import Document, Hit, IndexEntry, WhereFilter, document_doubt
from planloom.errors import ToolError
from planloom.text import shorten

_ATTRIBUTES = ("path", "folder", "type", "page", "heading")
_COUNTED = 1000
_NAMED = 5


class FolderCorpus:
    def __init__(
        self,
        name: str,
        root: Path,
        where: Mapping[Any, Any],
        scope: str = "",
        visible: Mapping[str, Collection[int | None]] | None = None,
    ) -> None:
        """A role's corpus has only the `visible` pages, in an index of its own, so no other page bears on a score."""
        self._visible = visible
        self._filter = WhereFilter(where, _ATTRIBUTES, name)
        self.label = name
        self.identity = f"folder {root.resolve()}{scope}"
        self.warnings: list[str] = []
        self.doubts: list[Doubt] = []
        self.versions: dict[str, str] = {}
        self._paths: dict[str, Path] = {}
        if not root.is_dir():
            raise ToolError(f'The folder of source "{name}" is no longer there.')
        for path in _walk(root, self._skip):
            if visible is not None and cited(path, root) not in visible:
                continue
            try:
                version = str(tuple(settled_stamp(path)))
            except OSError as error:
                self._skip(cited(path, root), f"It can't be read: {error.strerror}.")
                continue
            document = cited(path, root)
            version += "" if visible is None else str(sorted(visible[document], key=str))
            self.versions[document], self._paths[document] = version, path
        if not self.versions:
            self.warnings.append(
                f"{name} holds no documents ({', '.join(TYPES)}). "
                f'To search a data file in it, write source="{name}.TABLE.COLUMN".'
            )

    def read(self, document: str) -> Document:
        found = documents.read(self._paths[document])
        if self._visible is None:
            return found
        return replace(found, passages=[each for each in found.passages if each.page in self._visible[document]])

    def admits(self, entry: IndexEntry) -> bool:
        if not self._filter.attributes:
            return True
        path = PurePosixPath(entry.document)
        values = entry.document, str(path.parent), TYPES[path.suffix.lower()], entry.page, entry.heading
        return self._filter.passes(dict(zip(_ATTRIBUTES, values, strict=True)))

    def rows(self, hits: Iterable[Hit], limit: int) -> list[dict[str, Any]]:
        return [
            {
                "text": hit.text,
                "score": hit.score,
                "path": hit.entry.document,
                "page": hit.entry.page,
                "heading": hit.entry.heading,
            }
            for hit in islice(hits, limit)
        ]

    def _skip(self, document: str, problem: str) -> None:
        if self._visible is None or document in self._visible:
            self.doubts.append(document_doubt(self.label, document, problem))


def describe_documents(sources: Sources) -> list[str]:
    """For the planner: a line for each folder that holds documents."""
    lines = []
    for name in sources.names:
        if (root := sources.folder(name)) is None or sources.backend(name).source.tables is not None:
            continue
        paths = list(islice(_walk(root, lambda document, problem: None), _COUNTED))
        if paths and sources.backend(name).role:
            lines.append(f'search(source="{name}") reads a folder of documents')
        elif paths:
            count = f"{len(paths):,}{' or more' * (len(paths) == _COUNTED)}"
            named = ", ".join(
                shorten(cited(path, root), 80) for path in paths[:: max(len(paths) // _NAMED, 1)][:_NAMED]
            )
            lines.append(f'search(source="{name}") reads a folder of documents ({count}), such as: {named}')
    return lines


def _walk(root: Path, skip: Callable[[str, str], None]) -> Iterator[Path]:
    def unlisted(error: OSError) -> None:
        skip(cited(Path(error.filename), root), f"It can't be read: {error.strerror}.")

    real = root.resolve()
    for parent, folders, files in os.walk(root, onerror=unlisted):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in [*sorted(files), *folders]:
            cancellation.check()
            path = Path(parent, name)
            is_document = path.suffix.lower() in TYPES and not name.startswith((".", "~$"))
            try:
                if path.is_symlink() and (is_document or path.is_dir()):
                    if not Path(os.path.realpath(path)).is_relative_to(real):
                        skip(cited(path, root), "It is a link that leads out of the folder, so it is not searched.")
                    # Otherwise its target is found under its own name.
                elif is_document and path.is_file():
                    yield path
            except OSError as error:
                unlisted(error)

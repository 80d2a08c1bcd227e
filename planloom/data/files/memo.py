"""What was found out about each file, kept until the file changes. So is the reason that it can't be read."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from planloom.data.files.archives import Stored
from planloom.data.files.formats import UnreadableFile, limits
from planloom.data.files.stamp import Stamp, settled_stamp

T = TypeVar("T")


class Memo:
    def __init__(self, cache_dir: Path, options: object) -> None:
        self._cache_dir, self._options = cache_dir, options
        self._known: dict[Hashable, tuple[Stamp, Any]] = {}

    def get(self, what: Hashable, file: Stored, find: Callable[[], T]) -> T:
        version, known = settled_stamp(file.path), self._known.get((what, file))
        if known is None or known[0] != version:
            try:
                known = version, find()
            except limits.OutOfTime:
                raise
            except UnreadableFile as error:
                known = version, type(error)(str(error))  # Without the traceback, which holds the file's cells.
            self._known[what, file] = known
        if isinstance(known[1], UnreadableFile):
            raise type(known[1])(str(known[1]))
        return cast(T, known[1])

    def shared(self, what: Hashable, file: Stored, find: Callable[[], Any]) -> Any:
        """For JSON data, which other processes are spared finding again."""

        def stored() -> Any:
            from planloom.data.files.conversion import READER_VERSION

            name = hashlib.sha256(os.fsencode(repr((what, file, self._options)))).hexdigest()[:32]
            path, key = self._cache_dir / "names" / f"{name}.json", [READER_VERSION, *settled_stamp(file.path)]
            with suppress(OSError, ValueError, LookupError, TypeError):
                if (earlier := json.loads(path.read_bytes()))["key"] == key:
                    return earlier["value"]
            text = json.dumps({"key": key, "value": find()})
            with suppress(OSError):  # On a full or read-only disk, the next process finds it again.
                self._cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
                with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                    draft.write(text)
                Path(draft.name).replace(path)
            return json.loads(text)["value"]

        return self.get(what, file, stored)

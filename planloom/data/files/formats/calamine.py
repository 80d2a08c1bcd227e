"""A workbook's cells, read by Calamine in a process of its own.

Calamine lays a sheet out in full before it can be asked its size, can't be interrupted, and aborts where it is refused
memory. So it runs as `calamine_child`, under `memory_mb`, and is killed when its caller is cancelled.
"""

import pickle
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from planloom import cancellation
from planloom.data.files.formats import UnreadableFile, limits

Corner = tuple[int, int]


class Sheet(NamedTuple):
    rows: list[list[Any]]
    """From A1, all of one length. An empty cell is "", and every number is a float or an int."""
    merged: list[tuple[Corner, Corner]]
    """The first and last cell of each range, as (row, column) from 0."""


def sheets_with_cells(path: Path) -> list[str]:
    """It loads each sheet to find out."""
    return list(_ask(path, None))


def load_sheet(path: Path, name: str) -> Sheet:
    return Sheet(*_ask(path, name))


def _ask(path: Path, sheet: str | None) -> Any:
    package: Any = find_spec("python_calamine")
    request = str(Path(package.origin).parents[1]), str(path), sheet, limits.memory_bytes(), limits.most_cells()
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("calamine_child.py"))]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as answer:
        pickle.dump(request, given)
        given.seek(0)
        # In a session of its own, Ctrl-C reaches it only through this process.
        with subprocess.Popen(
            command, stdin=given, stdout=answer, stderr=subprocess.DEVNULL, start_new_session=True
        ) as child:
            try:
                cancellation.wait_until(lambda: child.poll() is not None, every=0.002)
            finally:
                child.kill()
        answer.seek(0)
        reply: tuple[str, Any] = ("too large", None) if child.returncode else pickle.load(answer)
    outcome, value = reply
    if outcome == "too many cells":
        limits.require_cells(*value)
    if outcome == "damaged":
        raise UnreadableFile(f"It is damaged, has a password, or is no workbook ({value}). Save it again.")
    if outcome != "read":
        raise limits.too_large("Laying out its cells, from the first to the farthest,")
    if sheet is not None and any(type(cell) is str and len(cell) > limits.MAX_CELL for row in value[0] for cell in row):
        raise limits.cell_too_long()
    return value

"""The program that reads an uploaded table, as `artifacts import` does.

A small file can unfold into more than a machine holds, so it is read in a process with limits of its own. The request
is the JSON in `REQUEST`, in the current folder. The table goes to `TABLE` beside it, and what was found in reading it,
or the error, to stdout, as JSON.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

REQUEST, TABLE = "request.json", "table.arrow"


def main(memory_bytes: int, seconds: int, **request: Any) -> dict[str, Any]:
    from planloom.data.files.formats.limits import OutOfRoom
    from planloom.errors import UsageError

    # The server stops it sooner. This ends it if the server is gone.
    signal.alarm(seconds + 5)
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory_bytes)):
        with suppress(ValueError, OSError):  # A lower limit is already in force.
            resource.setrlimit(limit, (most, most))
    outcome: dict[str, Any] = {}
    try:
        _read(outcome, **request)
    except UsageError as error:
        is_large = isinstance(error.__cause__, MemoryError | OutOfRoom)
        outcome |= {"too_large": True} if is_large else {"error": str(error)}
    except MemoryError:
        outcome["too_large"] = True
    except Exception as error:  # Parsers raise all sorts at a damaged file.
        outcome["error"] = f"It is damaged, or is not what its name says ({type(error).__name__})."
    return outcome


def _read(
    outcome: dict[str, Any],
    file: str,
    sheet: str | None,
    options: str,
    reading: dict[str, Any],
    most_bytes: int,
    lists_sheets: bool,
) -> None:
    """Fills `outcome` as it goes, so that a file's sheets are known even if the chosen one can't be read."""
    from planloom.data.doubts import warning_lines
    from planloom.data.files.importing import read_file, table_names
    from planloom.data.files.reader import ReadSettings
    from planloom.values import Table

    settings = ReadSettings(**reading)
    if lists_sheets:
        outcome["sheets"] = sheets = table_names(Path(file + options), settings)
        sheet = sheets[0] if sheet is None and len(sheets) > 1 else sheet
    imported = read_file(Path(file + ("" if sheet is None else f"#{sheet}") + options), settings)
    table, findings = Table.of(imported.table), imported.findings
    if table.arrow.nbytes > most_bytes:
        raise MemoryError
    with Path(TABLE).open("wb") as written:
        written.writelines(table.ipc_pieces())
    warnings = warning_lines([replace(doubt, table=file) for doubt in findings.doubts])
    outcome |= {"warnings": warnings, "notes": findings.notes, "units": findings.units}


if __name__ == "__main__":
    json.dump(main(**json.loads(Path(REQUEST).read_text())), sys.stdout)

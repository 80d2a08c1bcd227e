"""The program that reads an uploaded table, as `artifacts import` does.

A small file can unfold into more than a machine holds, so it is read in a process with limits of its own. The request
is JSON on stdin. The table goes to `TABLE` in the current folder, and the warnings or the error to stdout, as JSON.
"""

import json
import logging.handlers
import resource
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

TABLE = "table.arrow"


def read(location: str, reading: dict[str, Any], most_bytes: int, memory_bytes: int, seconds: int) -> dict[str, Any]:
    from planloom.data.files.formats.limits import OutOfRoom
    from planloom.data.files.importing import read_table
    from planloom.data.files.reader import ReadSettings
    from planloom.errors import UsageError
    from planloom.values import Table

    # The server stops it sooner. This ends it if the server is gone.
    signal.alarm(seconds + 5)
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory_bytes)):
        with suppress(ValueError, OSError):  # A lower limit is already in force.
            resource.setrlimit(limit, (most, most))
    logging.getLogger("planloom").addHandler(warnings := logging.handlers.BufferingHandler(sys.maxsize))
    try:
        table = Table.of(read_table(Path(location), ReadSettings(**reading)))
    except UsageError as error:
        return {"too_large": True} if isinstance(error.__cause__, MemoryError | OutOfRoom) else {"error": str(error)}
    except MemoryError:
        return {"too_large": True}
    except Exception as error:  # Parsers raise all sorts at a damaged file.
        return {"error": f"It is damaged, or is not what its name says ({type(error).__name__})."}
    if table.arrow.nbytes > most_bytes:
        return {"too_large": True}
    with Path(TABLE).open("wb") as file:
        file.writelines(table.ipc_pieces())
    return {"warnings": [record.getMessage() for record in warnings.buffer]}


if __name__ == "__main__":
    json.dump(read(**json.load(sys.stdin)), sys.stdout)

"""The program that `calamine` starts by path. It imports nothing of Planloom, so that it starts at once."""

import pickle
import resource
import sys
from contextlib import suppress

# What the interpreter and the library take before they hold any cell.
_OWN_BYTES = 2**26


def read(library: str, path: str, name: str | None, memory_bytes: int, most_cells: int) -> tuple[str, object]:
    sys.path.append(library)
    from python_calamine import CalamineWorkbook

    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory_bytes + _OWN_BYTES)):
        with suppress(ValueError, OSError, OverflowError):  # A lower limit is already in force.
            resource.setrlimit(limit, (most, most))
    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is None:
                return "read", [each for each in book.sheet_names if book.get_sheet_by_name(each).end is not None]
            sheet = book.get_sheet_by_name(name)
            rows, columns = (sheet.end[0] + 1, sheet.end[1] + 1) if sheet.end else (0, 0)
            if rows * columns > most_cells:
                return "too many cells", (rows, columns)
            return "read", (sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges or [])
    except MemoryError:
        return "too large", None
    except BaseException as error:  # A panic in Rust is no Exception.
        return "too large" if "limit exceeded" in str(error) else "damaged", str(error)


if __name__ == "__main__":
    pickle.dump(read(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)

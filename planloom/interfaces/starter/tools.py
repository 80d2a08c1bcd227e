"""Functions that plans may call. These two keep a to-do list in a file: replace them with your own.

The planner sees each signature and docstring, so give types, and say what the function does.
They run in your process, outside the sandbox, and may use any library.
"""

from pathlib import Path

from planloom import action, tool

TO_DO = Path(__file__).with_name("to-do.txt")


# A tool only reads, so it may be called again.
@tool
def list_to_dos(containing: str = "") -> list[str]:
    """Return the items on the to-do list, oldest first."""
    items = TO_DO.read_text(encoding="utf-8").splitlines() if TO_DO.exists() else []
    return [item for item in items if containing.casefold() in item.casefold()]


# An action changes something. It is never repeated, and by default it waits for your approval.
@action
def add_to_do(item: str) -> None:
    """Add one item to the to-do list."""
    with TO_DO.open("a", encoding="utf-8") as file:
        print(" ".join(item.split()), file=file)

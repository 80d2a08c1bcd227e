"""The demo's workspace: two synthetic databases, the rules of urgency as notes, and a plan that applies them."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from planloom.errors import UsageError
from planloom.evals.tickets import RULES, Helpdesk, generate

PLAN_FILE = "urgent_tickets.py"

_OPEN_TICKETS, _SEED = 40, 0
_HEADING = "# Written by `planloom demo`. All the data here is synthetic.\n"
_SETTINGS = f'''{_HEADING}
notes = """
{RULES}"""

[sources]
support = "support.sqlite"
billing = "billing.sqlite"
'''


def write_workspace(folder: Path) -> Helpdesk:
    """Write the files that `folder` lacks. Nothing is ever overwritten, so a person's edits survive the next demo."""
    helpdesk = generate(_OPEN_TICKETS, seed=_SEED)
    plan = (files(__package__) / "plans" / PLAN_FILE).read_bytes()
    writers: dict[str, Callable[[Path], object]] = {
        "planloom.toml": lambda path: path.write_text(_SETTINGS, encoding="utf-8"),
        "support.sqlite": helpdesk.write_support,
        "billing.sqlite": helpdesk.write_billing,
        PLAN_FILE: lambda path: path.write_bytes(plan),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not _is_demo(folder):
            raise UsageError(f"The folder {folder} holds other files. Give the demo a new or empty one.")
        for name, write in writers.items():
            if not (folder / name).exists():
                # An interrupted demo must not leave half a database for the next one to keep.
                draft = folder / f".{name}.draft"
                draft.unlink(missing_ok=True)
                write(draft)
                draft.replace(folder / name)
    except OSError as error:
        raise UsageError(f"The demo can't be written to {folder}: {error.strerror}. Name another folder.") from None
    return helpdesk


def _is_demo(folder: Path) -> bool:
    settings = folder / "planloom.toml"
    return settings.is_file() and _HEADING.encode() in settings.read_bytes()

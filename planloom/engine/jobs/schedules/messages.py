"""What a destination is told of a run. It is all plain text, so that no data can become markup or a header."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from planloom.artifacts import Artifact
from planloom.display.text import cell_text, visible
from planloom.engine.execution.history import RunHistory
from planloom.engine.execution.rules import second_person_notice
from planloom.engine.jobs.schedules.cron import MOST_COUNTED
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import PlanloomError, StorageError, redact, without_advice
from planloom.storage.schedules import DeliveryRow, OccurrenceRow, ScheduleRow
from planloom.text import shorten

# Mail servers commonly refuse more than 20 MB, and encoding adds a third.
LARGEST_FILES = 14_000_000
_LONGEST_SUBJECT, _LONGEST_PART, _LONGEST_TEXT = 200, 3_000, 12_000
_SHOWN_ROWS, _SHOWN_COLUMNS, _LONGEST_CELL = 20, 12, 60
_WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_ENDINGS = {
    "needs_approval": "waits for approval",
    "in_doubt": "stopped with an action in doubt",
    "rejected": "was rejected",
    "cancelled": "was cancelled",
    "interrupted": "was interrupted",
}


class File(NamedTuple):
    name: str
    type: str
    content: bytes


@dataclass(frozen=True)
class Message:
    """`text` begins with the subject. `facts` are for a program that receives it."""

    event: str
    subject: str
    text: str
    files: list[File]
    facts: dict[str, Any]


def compose(
    session: Session, schedule: ScheduleRow, occurrence: OccurrenceRow, delivery: DeliveryRow, with_files: bool
) -> Message:
    records, event = session.with_key(schedule.owner, None, None), delivery.event
    has_run = occurrence.error is None or records.repos.runs.count(id=occurrence.run_id)
    run = RunHistory.of(records).summary(occurrence.run_id) if has_run else None
    due = datetime.fromisoformat(occurrence.due).astimezone(ZoneInfo(schedule.timezone))
    title = f"{schedule.plan.rpartition(':')[2]}, {due:%Y-%m-%d %H:%M %Z}"
    files: list[File] = []
    if run and event in ("report", "alert"):
        # Only a result needs its owner's rights. That they have lost them is a failure that must still be told.
        owners = session.acting_for(schedule.owner, schedule.access, never_ends=True)
        files, notes = _files(owners, run) if with_files else ([], [])
        subject = f"Alert from {title}: {run.alerts[0]}" if run.alerts else title
        parts = [*notes, *_result(run)]
    else:
        ending = "no longer fits its data (drift)" if event == "drift" else _ENDINGS.get(occurrence.status, "failed")
        subject, parts = f"{title}: it {ending}", [*_trouble(run, occurrence), _alerts(run) if run else ""]
    subject = _one_line(subject, _LONGEST_SUBJECT).replace("=?", "= ?")  # A mail client would decode what follows.
    body = shorten("\n\n".join(shorten(_plain(part), _LONGEST_PART) for part in parts if part), _LONGEST_TEXT)
    facts = {
        "delivery": delivery.id,
        "event": event,
        "schedule": schedule.id,
        "plan": schedule.shown_plan,
        "due": due.isoformat(),
        "run": run and run.id,
        "status": occurrence.status,
        "alerts": run.alerts if run else [],
    }
    text = "\n\n".join(filter(None, [subject, body, _plain(_footer(schedule, occurrence, run))]))
    return Message(event, subject, text, files, facts)


def _alerts(run: Run) -> str:
    return "\n".join(f"Alert: {each}" for each in run.alerts)


def _result(run: Run) -> Iterator[str]:
    yield _alerts(run)
    yield run.plan.goal
    yield "\n".join(f"Warning: {without_advice(each)}" for each in run.warnings)
    yield run.output.strip("\n")
    for artifact in run.artifacts.values():
        yield f"{_one_line(artifact.title, _LONGEST_SUBJECT)}\n{artifact.text or _first_rows(artifact)}"


def _first_rows(artifact: Artifact) -> str:
    if not artifact.row_count:
        return "(empty)"
    names, rows = list(artifact.columns)[:_SHOWN_COLUMNS], artifact.head(_SHOWN_ROWS)
    cells = [names, *([row[name] for name in names] for row in rows)]
    lines = [" | ".join(_one_line(cell_text(cell), _LONGEST_CELL) for cell in row) for row in cells]
    more = {"rows": artifact.row_count - len(rows), "columns": len(artifact.columns) - len(names)}
    return "\n".join([*lines, *(f"({count:,} more {what})" for what, count in more.items() if count)])


def _trouble(run: Run | None, occurrence: OccurrenceRow) -> Iterator[str]:
    for error in (occurrence.error and occurrence.error["message"], run and run.error):
        yield redact(without_advice(str(error or "")))
    if run and run.status == "needs_approval":
        # Without their arguments, which are for whoever may decide.
        counts = Counter(call.name for call in run.pending)
        listed = ", ".join(name if count == 1 else f"{name} ({count:,} calls)" for name, count in counts.items())
        who = second_person_notice(run.pending)
        yield " ".join(filter(None, [f"It waits to call {listed}.", who, 'It is under "To approve" in the console.']))
    elif run and run.status == "rejected" and run.decisions:
        last = run.decisions[-1]
        yield f"{last.verdict.capitalize()} by {last.by or 'a person'}. {last.reason or ''}".strip()


def _footer(schedule: ScheduleRow, occurrence: OccurrenceRow, run: Run | None) -> str:
    missed = f"{'At least ' * (occurrence.missed >= MOST_COUNTED)}{occurrence.missed:,}"
    sentences = [
        occurrence.missed and f"{missed} earlier due time{'s were' if occurrence.missed > 1 else ' was'} missed.",
        run and f"This is {run.id}, of version {run.plan.version}.",
        f"Sent by {schedule.id}" + (f", which belongs to {schedule.owner}." if schedule.owner else "."),
    ]
    return " ".join(each for each in sentences if each)


def _files(session: Session, run: Run) -> tuple[list[File], list[str]]:
    """The report's files, and a note for each that is left out. The rest of a report is better than none."""
    from planloom.engine.workspace.reports import report_of  # It loads pyarrow.

    report = report_of(session, run.id)
    makers: dict[str, Callable[[], list[File]]] = {
        "The page": lambda: [File("report.html", "text/html", report.html())],
        "The charts": lambda: [File(name, "image/png", content) for name, content in report.charts()],
    }
    if any(each.kind == "table" for each in run.artifacts.values()):
        makers["The workbook"] = lambda: [File("report.xlsx", _WORKBOOK, report.workbook())]
    files: list[File] = []
    notes = []
    for what, make in makers.items():
        try:
            made = make()
        except StorageError:
            raise
        except PlanloomError as error:
            notes.append(f"{what} could not be attached. {redact(without_advice(str(error)))}")
            continue
        if sum(len(each.content) for each in (*files, *made)) > LARGEST_FILES:
            notes.append(f"{what} would make this message too large. Download the report from the run's page.")
        else:
            files += made
    return files, notes


def _plain(text: str) -> str:
    return visible(text).encode(errors="replace").decode()


def _one_line(text: str, limit: int) -> str:
    return shorten(_plain(" ".join(text.split())), limit)

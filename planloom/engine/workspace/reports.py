"""A run or an answer as one file for people who have no Planloom: a page, or a workbook.

It holds the versions of the artifacts that this work made or cited, never those that are current now.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from planloom.artifacts import Artifact
from planloom.artifacts.drawing import compact_picture, draw, standalone
from planloom.artifacts.workbook import Sheet, lines_of, write_workbook
from planloom.display import notebook
from planloom.display.text import visible, with_artifacts
from planloom.engine.execution.effects import effects_of
from planloom.engine.execution.history import RunHistory
from planloom.engine.plans.plan import Plan
from planloom.engine.records import Answer, Run
from planloom.engine.session import Session
from planloom.engine.workspace.sharing import reading
from planloom.engine.workspace.threads import ThreadHistory
from planloom.errors import PlanloomError, UsageError
from planloom.paths import replacing
from planloom.values import to_json


@dataclass(frozen=True)
class Report:
    """`body` is an answer's Markdown and the artifacts, in the order in which they are read."""

    title: str
    facts: dict[str, str]
    body: list[str | Artifact]
    warnings: list[str]
    plan: Plan | None
    error: str = ""
    output: str = ""
    alerts: list[str] = field(default_factory=list)

    def html(self) -> bytes:
        """A page that loads nothing and runs nothing."""
        return notebook.page("report", report=self, picture=_picture).encode()

    def workbook(self) -> bytes:
        """A sheet about the work, then one for each table and each chart's data."""
        tables = [each for each in self._artifacts if each.kind != "text"]
        pictures = dict(self.charts())
        sheets = [
            Sheet(each.identifier, each._table().arrow, pictures.get(f"{each.identifier}.png")) for each in tables
        ]
        write_workbook([Sheet("Report", self._summary()), *sheets], file := io.BytesIO())
        return file.getvalue()

    def charts(self) -> list[tuple[str, bytes]]:
        """Each that can be drawn, as a PNG file's name and content. The page says why another can't."""
        drawn = []
        for chart in (each for each in self._artifacts if each.kind == "chart"):
            with suppress(PlanloomError):
                drawn.append((f"{chart.identifier}.png", draw(chart.identifier, _spec(chart, chart.title), ".png")))
        return drawn

    @property
    def _artifacts(self) -> list[Artifact]:
        return [piece for piece in self.body if isinstance(piece, Artifact)]

    def _summary(self) -> pa.Table:
        rows = [
            (visible(label) if number == 0 else None, line)
            for label, text in self._parts()
            for number, line in enumerate(lines_of(visible(text)))
        ]
        return pa.table({"Report": [label for label, _ in rows], "Details": [line for _, line in rows]})

    def _parts(self) -> Iterator[tuple[str, str]]:
        yield from {"Title": self.title, **self.facts, "Error": self.error}.items()
        yield from (("Alert", alert) for alert in self.alerts)
        yield from (("Warning", warning) for warning in self.warnings)
        for piece in self.body:
            if isinstance(piece, str):
                yield "Answer", piece
            else:
                yield piece.identifier, f"{piece.title}\n{piece.text or ''}"
        yield "Output", self.output


def report_of(session: Session, work_id: str) -> Report:
    """Of a run or an answer that is the caller's own, or in a thread that is shared with them."""
    session = reading(session, work_id := str(work_id))
    if work_id.startswith("answer_"):
        return _of_answer(session, ThreadHistory(session).ended_answer(work_id))
    history = RunHistory(session.repos)
    return _of_run(session, history.summary(history.ended_row(work_id, "Report").id))


def write_report(session: Session, work_id: str, path: Path) -> Path:
    writers = {".html": Report.html, ".htm": Report.html, ".xlsx": Report.workbook}
    if path.suffix.lower() not in writers:
        raise UsageError(f"A report can't be written as \"{path.name}\". End the file's name with .html or .xlsx.")
    content = writers[path.suffix.lower()](report_of(session, work_id))
    with replacing(path) as file:
        file.write(content)
    return path


def _of_run(session: Session, run: Run) -> Report:
    saved = {"Saved plan": f"{run.plan.name}, version {run.plan.version}"} if run.plan.name else {}
    return Report(
        title=run.plan.goal.partition("\n")[0] or run.plan.name or "Untitled plan",
        facts={"Status": _status(run), **_rejection(run), **saved, **_circumstances(run), "Run": run.id},
        body=list(run.artifacts.values()),
        warnings=[*filter(None, [session.shared_notice]), *run.warnings, *_losses(session, [run])],
        plan=run.plan,
        error=str(run.error or ""),
        output=run.output,
        alerts=run.alerts,
    )


def _of_answer(session: Session, answer: Answer) -> Report:
    pieces = [*with_artifacts(answer.text, answer.artifacts), *answer.artifacts.values()]
    once = {number if isinstance(piece, str) else piece.identifier: piece for number, piece in enumerate(pieces)}
    circumstances = _circumstances(answer.runs[-1]) if answer.runs else {}
    return Report(
        title=answer.question,
        facts={"Status": _status(answer), **circumstances, "Answer": answer.id},
        body=list(once.values()),
        warnings=[*answer.warnings, *_losses(session, answer.runs)],
        plan=answer.plan,
        alerts=answer.runs[-1].alerts if answer.runs else [],
    )


def _status(work: Run | Answer) -> str:
    status = work.status.replace("_", " ")
    return status if work.status in ("succeeded", "answered") else f"{status}, so what is shown may be incomplete"


def _rejection(run: Run) -> dict[str, str]:
    last = run.decisions[-1] if run.status == "rejected" and run.decisions else None
    return {"Rejected by": ": ".join(filter(None, [last.by or "a person", last.reason]))} if last else {}


def _circumstances(run: Run) -> dict[str, str]:
    params = ", ".join(f"{name} = {to_json(value)}" for name, value in run.params.items())
    return {"As of": f"{run.now:%Y-%m-%d %H:%M} {run.now.tzinfo}", **({"Parameters": params} if params else {})}


def _losses(session: Session, runs: list[Run]) -> Iterator[str]:
    for run in runs:
        for identifier in effects_of(session.repos, run.id, 0, 0).deleted:
            yield f'The artifact "{identifier}" has been deleted since, so it is missing here.'


def _spec(chart: Artifact, title: str) -> dict[str, object]:
    return standalone(title, chart.spec or {}, chart._table(), chart._timezone)


def _picture(chart: Artifact) -> tuple[str | None, str | None]:
    """Its address, or why there is none."""
    try:
        return notebook.image_address(*compact_picture(chart.identifier, _spec(chart, ""))), None
    except PlanloomError as error:
        return None, str(error)

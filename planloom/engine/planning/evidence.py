"""Warnings that come from comparing an answer with what its plans did. No model is asked.

A warning that is often wrong is soon ignored, so whatever has an innocent reading is passed over.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from planloom.artifacts import Artifact
from planloom.engine.execution.history import RunHistory
from planloom.engine.planning.answers import runs_of
from planloom.engine.planning.descriptions import WorkspaceDescription
from planloom.engine.planning.inline_data import inline_data
from planloom.engine.planning.number_check import figures_in, unsupported
from planloom.engine.planning.progress import Citation, Progress
from planloom.engine.plans.plan import syntax_tree
from planloom.engine.records import Run
from planloom.engine.session import Session
from planloom.errors import NotFoundError
from planloom.storage.threads import AnswerRow

_MOST_NAMED = 8
_MOST_TURNS = 20
_PRINTED_NOTHING = re.compile(r"\s*(\[\]|\{\}|Empty DataFrame\nColumns: .*\nIndex: \[\])\s*")


def evidence_warnings(
    session: Session, asked: AnswerRow, progress: Progress, own: Mapping[str, Run], text: str
) -> list[str]:
    thread, runs = asked.thread, list(own.values())
    records = session.repos.answers.latest(thread, _MOST_TURNS)
    given = "\n".join(
        [
            asked.question,
            progress.instructions,
            progress.earlier_plan,
            WorkspaceDescription(session).notes(),
            *(record.question for record in records),
        ]
    )
    succeeded = [run for run in runs if run.status == "succeeded"]
    shown = list(_cited(session, progress.citations))
    warnings = []
    if figures := figures_in(text):
        attempts = [attempt for record in records for attempt in Progress.from_state(record.state).attempts]
        earlier = runs_of((each for each in attempts if each.run not in own), RunHistory(session.repos).summary)
        every_run = [*runs, *earlier.values()]
        stored = [artifact for run in every_run for artifact in run.artifacts.values()]
        artifacts = [*shown, *stored, *session.artifacts.list(thread=thread)]
        texts = [given, *(said for run in every_run for said in _said(run))]
        missing = unsupported(figures, texts, artifacts)
        if missing := missing and unsupported(missing, _table_notes(session, every_run), []):
            warnings.append(_not_held([figure.written for figure in missing]))
    if typed := list(dict.fromkeys(found for run in succeeded for found in inline_data(run.plan, given))):
        warnings.append(_typed_in(typed))
    return [*warnings, *_empty_results(succeeded[-1:], shown)]


def _table_notes(session: Session, runs: list[Run]) -> list[str]:
    """The titles and footnotes of the tables that the plans name, which an answer may quote."""
    code = "\n".join(run.plan.source for run in runs).lower()
    tables = (table for source in session.sources.catalog().sources for table in source.tables) if code else ()
    return [" ".join((*table.notes, *table.doubts)) for table in tables if table.name.lower() in code]


def _typed_in(found: list[tuple[int, int]]) -> str:
    lines = list(dict.fromkeys(str(line) for line, _ in found))
    where, has, it = ("Line", "has", "it") if len(lines) == 1 else ("Lines", "have", "them")
    return (
        f"{where} {_named(lines, ', ')} of the plan {has} {sum(count for _, count in found):,} values typed into {it}, "
        "rather than read from a source. Check where they came from."
    )


def _named(items: list[str], separator: str) -> str:
    rest = len(items) - _MOST_NAMED
    return separator.join([*items[:_MOST_NAMED], *([f"and {rest:,} more"] if rest > 0 else [])])


def _cited(session: Session, cited: list[Citation]) -> Iterator[Artifact]:
    for citation in cited:
        with suppress(NotFoundError):
            yield session.artifacts.get(citation.identifier, version=citation.version, thread=citation.thread)


def _said(run: Run) -> list[str]:
    """What a run reported, and the limits that it worked with. Its docstring is only the model's word."""
    tree = syntax_tree(run.plan)
    code = tree.body[1:] if run.plan.goal else tree.body
    literals = [node.value for statement in code for node in ast.walk(statement) if isinstance(node, ast.Constant)]
    limits = [str(literal) for literal in literals if isinstance(literal, str | float) or _is_short_integer(literal)]
    return [run.output, str(run.params), run.error.message if run.error else "", *run.warnings, *limits]


def _is_short_integer(literal: object) -> bool:
    return isinstance(literal, int) and literal.bit_length() < 128


def _not_held(numbers: list[str]) -> str:
    named = _named(numbers, "; ")
    what, it = ("a number", "it") if len(numbers) == 1 else ("numbers", "them")
    return f"The answer gives {what} that no output or artifact holds: {named}. Check {it} before relying on {it}."


def _empty_results(last: list[Run], shown: list[Artifact]) -> Iterator[str]:
    """An earlier plan's empty table is one that the planner has seen and moved on from."""
    advice = "A filter may not match how the data is spelled."
    artifacts = [*shown, *(artifact for run in last for artifact in run.artifacts.values())]
    if empty := list(dict.fromkeys(f'{each.kind} "{each.identifier}"' for each in artifacts if each.row_count == 0)):
        yield f"The {_named(empty, ', ')} {'is' if len(empty) == 1 else 'are'} empty. {advice}"
    if any(not run.artifacts and _PRINTED_NOTHING.fullmatch(run.output) for run in last):
        yield f"The plan's result is empty. {advice}"

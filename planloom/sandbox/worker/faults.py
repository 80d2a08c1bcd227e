"""Describes the exception that ended a plan, in terms of the plan's own lines only."""

import traceback

from planloom.sandbox import wire
from planloom.sandbox.policy import FILENAME, RefusedError
from planloom.sandbox.wire import Buffer, Kind
from planloom.sandbox.worker.link import FAILED_CALL

_MAX_MESSAGE = 20_000
_MAX_TRACEBACK = 60_000
_MAX_SOURCE_LINE = 300
_MAX_CAUSES_SHOWN = 5


def report_refusal(refusal: RefusedError, lines: list[str]) -> list[Buffer]:
    first = refusal.problems[0]
    shown = "".join(
        f'  File "{FILENAME}", line {problem.line}\n    {_source(lines, problem.line)}\n'
        f"{problem.type}: {problem.message}\n"
        for problem in refusal.problems
    )
    return _report(first.type, first.message, shown, None, first.line)


def report_exception(error: BaseException, lines: list[str]) -> list[Buffer]:
    shown = _format(error, lines)
    effect = error
    for _ in range(_MAX_CAUSES_SHOWN):
        cause = effect.__cause__ or (None if effect.__suppress_context__ else effect.__context__)
        # What a library caught and replaced inside itself never passed through the plan.
        if cause is None or error_line(cause) is None:
            break
        joint = "That caused:" if effect.__cause__ else "While that was handled:"
        shown, effect = f"{_format(cause, lines)}\n{joint}\n\n{shown}", cause
    return _report(type(error).__name__, _message(error), shown, _failed_call(error), error_line(error) or 0)


def error_line(error: BaseException | None) -> int | None:
    """The innermost line of the plan that the exception passed through."""
    line, entry = None, error.__traceback__ if error else None
    while entry:
        if entry.tb_frame.f_code.co_filename == FILENAME:
            line = entry.tb_lineno
        entry = entry.tb_next
    return line


def _report(kind: str, message: str, shown: str, failed_call: int | None, line: int) -> list[Buffer]:
    texts = [_clip(kind, _MAX_SOURCE_LINE), _clip(message, _MAX_MESSAGE), _clip(shown, _MAX_TRACEBACK)]
    return wire.pack(Kind.FAULT, [*texts, failed_call], line)


def _failed_call(error: BaseException) -> int | None:
    pending: list[BaseException | None] = [error]
    seen = set()
    while pending:
        if (current := pending.pop()) is None or id(current) in seen:
            continue
        seen.add(id(current))
        if isinstance(position := vars(current).get(FAILED_CALL), int):
            return position
        members = current.exceptions if isinstance(current, BaseExceptionGroup) else ()
        pending += [current.__context__, *reversed(members), current.__cause__]
    return None


def _format(error: BaseException, lines: list[str]) -> str:
    frames = traceback.StackSummary.from_list(
        [
            (FILENAME, line, frame.f_code.co_name, _source(lines, line))
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == FILENAME
        ]
    )
    summary = f"{type(error).__name__}: {_clip(_message(error), _MAX_MESSAGE)}".removesuffix(": ")
    return f"Traceback (most recent call last):\n{''.join(frames.format())}{summary}\n"


def _message(error: BaseException) -> str:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return f"The plan exited with status {error.code}."
    try:
        return str(error)
    except BaseException:
        return "(the exception's __str__ failed)"


def _source(lines: list[str], line: int | None) -> str:
    return _clip(lines[line - 1].strip(), _MAX_SOURCE_LINE) if line and line <= len(lines) else ""


def _clip(text: str, most: int) -> str:
    """`text`, short enough to show and fit to store."""
    if len(text) > most:
        text = f"{text[: most // 2]} [{len(text) - most:,} characters left out] {text[-most // 2 :]}"
    return text.encode(errors="backslashreplace").decode()

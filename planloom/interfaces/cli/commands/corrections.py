"""Correcting a primitive's answers, and managing the corrections."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from planloom.errors import UsageError
from planloom.interfaces.cli import views
from planloom.interfaces.cli.invocation import Invocation, command
from planloom.interfaces.cli.tables import draw_rows, local_time

if TYPE_CHECKING:
    from planloom import Engine
    from planloom.engine.internal import Correction


@command()
def correct(
    cli: Invocation,
    call_id: Annotated[str, Argument(metavar="CALL_ID", help="A primitive's call, as `runs show` names it.")],
    value: Annotated[
        str | None, Argument(metavar="VALUE", help="The right answer, as text or JSON. Leave it out to see the rows.")
    ] = None,
    row: Annotated[
        int | None, Option("--row", metavar="N", help="The row, counted from 0. A call of one row needs none.")
    ] = None,
    by: Annotated[str | None, Option("--by", metavar="NAME", help="Who made the correction.")] = None,
) -> None:
    """Fix one answer of a primitive for later runs, or show a call's rows."""
    if value is None:
        return _draw_call(cli, call_id, row)
    correction = _correct(cli.engine, call_id, value, row, by)
    if cli.terminal.as_json:
        return cli.terminal.emit(vars(correction))
    said = f"Corrected row {correction.row}. Later runs will use your answer. To undo it:"
    views.draw_commands(cli.terminal.out, said, [cli.flags.command("corrections", "delete", correction.id)])


@command()
def list_corrections(cli: Invocation) -> None:
    """List corrections, newest first."""
    corrections = cli.engine.corrections.list()
    if cli.terminal.as_json:
        return cli.terminal.emit([vars(correction) for correction in corrections])
    if not corrections:
        return cli.terminal.note("No corrections. Make one with `planloom correct CALL_ID --row N VALUE`.")
    rows = [
        {
            "correction": each.id,
            "input": each.input,
            "value": each.value if (candidate := vars(each).get("candidate")) is None else candidate,
            "asked": f"{each.primitive}: {each.instructions}",
            "by": each.by,
            "made": local_time(each.created),
        }
        for each in corrections
    ]
    draw_rows(cli.terminal.out, rows)


@command()
def delete(
    cli: Invocation, correction_id: Annotated[str, Argument(metavar="CORRECTION_ID", help="The correction's id.")]
) -> None:
    """Remove a correction, so that later runs use the model's answer."""
    cli.engine.corrections.delete(correction_id)
    cli.terminal.emit({"deleted": correction_id})
    cli.terminal.out.say(f"Deleted {correction_id}.")


def _correct(engine: "Engine", call_id: str, text: str, row: int | None, by: str | None) -> "Correction":
    """The text is read as JSON where the call accepts that, so that a label such as 1 or true needs no quotes."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    try:
        return engine.correct(call_id, value, row=row, by=by)
    except UsageError as refusal:
        if isinstance(value, str):
            raise
        try:
            return engine.correct(call_id, text, row=row, by=by)
        except UsageError:
            raise refusal from None


def _with_marks(row: dict[str, object]) -> dict[str, object]:
    return row | {name: "yes" if row[name] else None for name in ("corrected", "learned") if name in row}


def _draw_call(cli: Invocation, call_id: str, only: int | None) -> None:
    from planloom.engine.internal import Internals

    internals = Internals(cli.engine)
    call, every_row = internals.asked_in(call_id)
    rows = [each for each in every_row if only in (None, each.row)]
    if only is not None and not rows:
        raise UsageError(f"There is no row {only}. `planloom correct {call_id}` shows the call's rows.")
    if cli.terminal.as_json:
        return cli.terminal.emit([vars(each) for each in rows])
    shown, errors = [_with_marks(vars(each)) for each in rows], internals.row_errors(call_id, rows)
    if any(errors):
        shown = [row | {"error": error} for row, error in zip(shown, errors, strict=True)]
    draw_rows(cli.terminal.out, shown)
    if len(rows) > 1 and getattr(rows[0], "learned", False):
        cli.terminal.note("Learned labels come first, the least sure at the top.")
    if only is not None and (closest := internals.closest_candidates(call, rows[0].input)):
        cli.terminal.out.say("VALUE is any candidate's index, or null for no match. These are spelled most like it:")
        draw_rows(cli.terminal.out, [{"index": index, "candidate": each} for index, each in closest.items()])
    if rows:
        example = cli.flags.command("correct", call_id, "--row", "N" if only is None else str(only), "VALUE")
        cli.terminal.note(f"Nothing was changed. To correct an answer: {example}")

"""The type of a column of text: the first cell format that fits every cell, or else text."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from planloom.data.files.formats import Findings
from planloom.data.files.formats.cell_formats import (
    LOOKS_TYPED,
    STAYED_TEXT,
    CellFormat,
    FormatMismatch,
    candidate_formats,
    matches,
)
from planloom.data.files.formats.options import FileOptions, text_option
from planloom.data.names import find
from planloom.data.records import Doubt
from planloom.text import shorten

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "None", r"\N"])
_PROBE_CELLS = 64
_WITH_UNIT = r"[-(]?\p{Sc} ?-?\d[\d., ]*\)?|-?\d[\d., ]*\p{Zs}?[\p{Sc}%]"


class ColumnConverter:
    """Converts a column in pieces. A piece that doesn't fit changes `cell_format`, so earlier ones are stale."""

    def __init__(self, name: str, options: FileOptions, delimiter: str) -> None:
        self.name = name
        self.cell_format: CellFormat | None = None
        self._candidates = [] if find(name, options.text) else candidate_formats(options, delimiter)
        self._markers: set[str] = set()
        self._example = ""
        self._why_text: Doubt | None = None

    def convert(self, cells: pa.Array) -> pa.Array:
        if not self._candidates or cells.null_count == len(cells):
            return cells.cast(self.cell_format.type) if self.cell_format else cells
        if self.cell_format and self.cell_format.type != pa.string():
            with suppress(FormatMismatch, pa.ArrowInvalid):
                return self.cell_format.read(cells)
        values = self._values(cells)
        if not len(present := values.drop_null()):
            return (
                values.cast(self.cell_format.type)
                if self.cell_format and self.cell_format.type != pa.string()
                else cells
            )
        while self._candidates:
            cell_format = self._candidates[0]
            with suppress(FormatMismatch, pa.ArrowInvalid):
                cell_format.read(present[:_PROBE_CELLS])  # A few cells rule most spellings out.
                converted = cell_format.read(values)
                if cell_format is not self.cell_format:
                    marked = present.filter(pc.invert(matches(r"-?\d+", present)))
                    self.cell_format, self._example = cell_format, (marked or present)[0].as_py()
                return cells if cell_format.type == pa.string() else converted
            del self._candidates[0]
        self.cell_format, (self._why_text, self._example) = None, _why_text(present)
        return cells

    def findings(self) -> Findings:
        found, option = Findings(), text_option(self.name)
        is_text = not self.cell_format or self.cell_format.type == pa.string()
        if doubt := self.cell_format.doubt if self.cell_format else self._why_text:
            said = f'Column "{self.name}" ' + doubt.text.replace("{cell}", shorten(self._example, 60))
            advice = (doubt.advice or "").replace("{text_option}", option)
            found.doubts.append(Doubt(doubt.kind, said, self.name, advice))
            if is_text:
                found.text_because[self.name] = shorten(self._example, 60)
        if self._markers and not is_text:
            markers = " and ".join(marker or '""' for marker in sorted(self._markers))
            said, advice = (
                f'In column "{self.name}", {markers} became NULL.',
                f"To keep it all, add {option} after the path.",
            )
            found.doubts.append(Doubt("Marks for a missing value became NULL", said, self.name, advice))
        return found

    def _values(self, cells: pa.Array) -> pa.Array:
        """The cells without spaces around them, and NULL for each spelling of "missing"."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, _MISSING)
        self._markers.update(pc.unique(cells.filter(missing)).to_pylist())
        return pc.if_else(missing, None, cells)


def _why_text(values: pa.Array) -> tuple[Doubt | None, str]:
    """The cause and its cell, where most cells look like numbers or dates, and the rest aren't codes such as 01234."""
    first = values[0].as_py()
    if pc.all(matches(_WITH_UNIT, values)).as_py():
        advice = "Strip it in SQL, and add {text_option} after the path."
        return Doubt(STAYED_TEXT, 'is text, as "{cell}" has a unit.', advice=advice), first
    typed = matches(LOOKS_TYPED, values)
    if 2 * pc.sum(typed).as_py() <= len(values):
        return None, ""
    confirm = "or add {text_option} after the path if it is text."
    if odd := values.filter(pc.invert(typed)):
        doubt = Doubt(STAYED_TEXT, 'is text, as "{cell}" is no number or date.', advice=f"Fix it, {confirm}")
        return (None, "") if re.fullmatch(r"[\d+-]+", cell := odd[0].as_py()) else (doubt, cell)
    if pc.all(matches(r"-?\d+", values)).as_py():
        return None, ""
    said = "is text, as no one spelling of numbers or dates fits every cell."
    return Doubt(STAYED_TEXT, said, advice=f"Check them, ?dates= and ?decimal=, {confirm}"), first

"""The type of a column of text: the first cell format that fits every cell, or else text."""

import re
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from planloom.data.files.formats import Findings, numbers
from planloom.data.files.formats.amounts import AmountReader, name_words, names_a_code, tidy_formats
from planloom.data.files.formats.cell_formats import (
    LOOKS_TYPED,
    STAYED_TEXT,
    CellFormat,
    FormatMismatch,
    candidate_formats,
    matches,
)
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.options import FileOptions, text_option
from planloom.data.names import find
from planloom.data.records import Doubt
from planloom.text import shorten

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "None", r"\N")
MORE_MISSING = (
    "n.a.",
    "N.A.",
    "N/a",
    "n/d",
    "k.A.",
    "..",
    "...",
    "…",
    "#DIV/0!",
    "#VALUE!",
    "#REF!",
    "#NUM!",
    "#NAME?",
)
_DASHES = ("-", "--", "–", "—")
_PROBE_CELLS = 64
# Codes repeat, so two that would become one number have shown by then.
_CODES_WITHIN = 100_000
_WITH_UNIT = r"[-(]?\p{Sc} ?-?\d[\d., ]*\)?|-?\d[\d., ]*\p{Zs}?[\p{Sc}%]"
_AMOUNT = (
    rf"[-+(]?({numbers.CURRENCY}) ?[-(]?\d[\d., ]*[kKMB]?\)?|[-+(]?\d[\d., ]*\p{{Zs}}?({numbers.CURRENCY}|%|CR|DR)\)?"
)
_NEVER_ZERO = re.compile(r"(.* )?(year|age|rank|rating|score|grade)")
_MEASURE = re.compile(
    r"\b(amount|price|cost|total|sales|revenue|value|balance|rate|weight|fee|tax|qty|quantity|hours)s?\b"
)
_DATE_NAME = re.compile(
    r"(?!.*\bto date$)((.* )?(date|\w*datum|fecha|dt|timestamp)( .*)?|.* (at|on)"
    r"|day|month|period|when|due|created|updated|posted|start|end|dob|data)"
)
# From 1954 to 2064, as a spreadsheet counts days.
_SERIAL_DAYS = 20_000, 60_000


class ColumnConverter:
    """Converts a column in pieces. A piece that doesn't fit changes `cell_format`, so earlier ones are stale."""

    def __init__(self, name: str, options: FileOptions, style: NumberStyle) -> None:
        self.name = name
        self.cell_format: CellFormat | None = None
        self._tidies = options.tidies
        self._candidates: list[CellFormat] = []
        if not find(name, options.text):
            tidy = options.tidies
            self._candidates = (
                tidy_formats(name, options, style) if tidy else candidate_formats(options, style.delimiter)
            )
        self._markers: set[str] = set()
        self._example = ""
        self._why_text: Doubt | None = None
        words = name_words(name)
        self._dash_is_zero = not _NEVER_ZERO.fullmatch(words)
        may_be_codes = options.tidies and not options.decimal and (names_a_code(name) or not _MEASURE.search(words))
        self._codes = _DecimalCodes() if may_be_codes else None
        self._serial_dates = SerialDates(name) if options.tidies else None

    def convert(self, cells: pa.Array) -> pa.Array:
        converted = self._convert(cells)
        if self._codes and converted.type == pa.float64() and (pair := self._codes.collision(cells)):
            said = f'is text, as "{{cell}}" and "{pair[1]}" would be one number, and may be different codes.'
            advice = 'Add "?decimal=." after the path to read numbers, or {text_option} to confirm that it is text.'
            self._candidates, self.cell_format = [], None
            self._why_text, self._example = Doubt(STAYED_TEXT, said, advice=advice), pair[0]
            return cells
        if self._serial_dates:
            self._serial_dates.see(converted)
        return converted

    def findings(self) -> Findings:
        found, option = Findings(), text_option(self.name)
        is_text = not self.cell_format or self.cell_format.type == pa.string()
        if doubt := self.cell_format.doubt if self.cell_format else self._why_text:
            said = f'Column "{self.name}" ' + doubt.text.replace("{cell}", shorten(self._example, 60))
            advice = (doubt.advice or "").replace("{text_option}", option)
            found.doubts.append(Doubt(doubt.kind, said, self.name, advice))
            if is_text:
                found.text_because[self.name] = shorten(self._example, 60)
        if not self.cell_format or is_text:
            return found
        if markers := sorted(self._markers - {""} if self._tidies else self._markers):
            said = f'In column "{self.name}", ' + " and ".join(marker or '""' for marker in markers) + " became NULL."
            advice = f"To keep it all, add {option} after the path."
            found.doubts.append(Doubt("Marks for a missing value became NULL", said, self.name, advice))
        if isinstance(self.cell_format.read, AmountReader):
            found.add(self.cell_format.read.findings(self.name))
        if self._serial_dates:
            found.doubts += self._serial_dates.doubts()
        return found

    def _convert(self, cells: pa.Array) -> pa.Array:
        if not self._candidates or cells.null_count == len(cells):
            return cells.cast(self.cell_format.type) if self.cell_format else cells
        is_typed = self.cell_format and self.cell_format.type != pa.string()
        if self.cell_format and is_typed and self._dash_is_zero:
            with suppress(FormatMismatch, pa.ArrowInvalid):
                return self.cell_format.read(cells)
        values = self._values(cells)
        if not len(present := values.drop_null()):
            return values.cast(self.cell_format.type) if self.cell_format and is_typed else cells
        if self._tidies and not is_typed and pc.all(pc.is_in(present, pa.array(_DASHES))).as_py():
            return cells  # Dashes are zeros only among numbers.
        while self._candidates:
            cell_format = self._candidates[0]
            with suppress(FormatMismatch, pa.ArrowInvalid):
                cell_format.read(present[:_PROBE_CELLS])  # A few cells rule most spellings out.
                converted = cell_format.read(values)
                if cell_format is not self.cell_format:
                    marked = present[:10_000]
                    marked = marked.filter(pc.invert(matches(r"-?\d+", marked)))
                    self.cell_format, self._example = cell_format, (marked or present)[0].as_py()
                return cells if cell_format.type == pa.string() else converted
            del self._candidates[0]
        self.cell_format, (self._why_text, self._example) = None, _why_text(present, self._tidies)
        return cells

    def _values(self, cells: pa.Array) -> pa.Array:
        """The cells without spaces around them, and NULL for each spelling of "missing"."""
        cells = pc.utf8_trim_whitespace(cells)
        spellings: tuple[str, ...] = MISSING
        if self._tidies:
            if pc.any(pc.match_substring_regex(cells, "[０-９]")).as_py():
                cells = pc.utf8_normalize(cells, "NFKC")  # Japanese keyboards type digits at full width.
            is_dated = pc.any(matches(r"\d{1,4}[-/.]\d\d?[-/.]\d\d(\d\d)?([ T].*)?", cells[:_PROBE_CELLS])).as_py()
            spellings += MORE_MISSING + (_DASHES if is_dated or not self._dash_is_zero else ())
        missing = pc.is_in(cells, pa.array(spellings))
        self._markers.update(pc.unique(cells.filter(missing)).to_pylist())
        return pc.if_else(missing, None, cells)


class SerialDates:
    """Watches a column whose name is a date's, for numbers that are all counts of days as a spreadsheet keeps them."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._is_possible = bool(_DATE_NAME.fullmatch(name_words(name)))
        self._example: float | None = None

    def see(self, values: pa.Array) -> None:
        if self._is_possible and values.type in (pa.int64(), pa.float64()) and values.null_count < len(values):
            least, most = pc.min_max(values).as_py().values()
            self._is_possible, self._example = _SERIAL_DAYS[0] <= least <= most <= _SERIAL_DAYS[1], least

    def doubts(self) -> list[Doubt]:
        if not self._is_possible or self._example is None:
            return []
        said = (
            f'Column "{self._name}" holds numbers such as {self._example}, which look like a spreadsheet\'s serial '
            "dates: days since 1899-12-30. They are read as numbers."
        )
        return [Doubt("Numbers look like serial dates", said, self._name, "Format them as dates, and save the file.")]


class _DecimalCodes:
    """Watches for cells such as 4000.10 and 4000.1, which differ as codes but not as numbers."""

    def __init__(self) -> None:
        self._padded: dict[str, str] = {}
        self._seen: list[pa.Array] = []

    def collision(self, cells: pa.Array) -> tuple[str, str] | None:
        if sum(map(len, self._seen)) > _CODES_WITHIN:
            return None
        self._seen.append(cells)
        ending = cells.filter(pc.ends_with(cells, "0"))
        for cell in pc.unique(ending.filter(matches(r"\d+\.\d*[1-9]0+", ending))).to_pylist():
            self._padded[cell.rstrip("0")] = cell
        if not self._padded:
            return None
        seen = pa.chunked_array(self._seen)
        bare = seen.filter(pc.is_in(seen, pa.array(list(self._padded))))
        if not len(bare) or not pc.all(matches(r"[\d.]*", seen)).as_py():
            return None  # A sign or a unit shows that they are amounts.
        return self._padded[bare[0].as_py()], bare[0].as_py()


def _why_text(values: pa.Array, tidies: bool) -> tuple[Doubt | None, str]:
    """The cause and its cell, where most cells look like numbers or dates, and the rest aren't codes such as 01234."""
    first = values[0].as_py()
    if not tidies and pc.all(matches(_WITH_UNIT, values)).as_py():
        advice = "Strip it in SQL, and add {text_option} after the path."
        return Doubt(STAYED_TEXT, 'is text, as "{cell}" has a unit.', advice=advice), first
    if tidies:
        values = values.filter(pc.invert(pc.match_substring_regex(values, numbers.DASH)))
    typed = matches(f"{LOOKS_TYPED}|{_AMOUNT}" if tidies else LOOKS_TYPED, values)
    has_words = tidies and pc.any(matches(r"\D+", values)).as_py()
    if 2 * pc.sum(typed, min_count=0).as_py() + bool(has_words) <= len(values):
        return None, ""
    confirm = "or add {text_option} after the path if it is text."
    if odd := values.filter(pc.invert(typed)):
        doubt = Doubt(STAYED_TEXT, 'is text, as "{cell}" is no number or date.', advice=f"Fix it, {confirm}")
        return (None, "") if re.fullmatch(r"[\d+-]+", cell := odd[0].as_py()) else (doubt, cell)
    if pc.all(matches(r"-?\d+", values)).as_py():
        return None, ""
    if tidies and (pair := _two_units(values)):
        said = f'is text, as "{pair[0]}" and "{{cell}}" are in different units or currencies.'
        return Doubt(STAYED_TEXT, said, advice=f"Give the unit a column of its own, {confirm}"), pair[1]
    said = 'is text, as no one spelling of numbers or dates fits "{cell}" and every other cell.'
    return Doubt(STAYED_TEXT, said, advice=f"Check them, ?dates= and ?decimal=, {confirm}"), first


def _two_units(values: pa.Array) -> list[str]:
    examples: dict[str, str] = {}
    for cell in pc.unique(values).to_pylist():
        if parts := numbers.split(cell):
            examples.setdefault(parts[1].unit, cell)
    if "%" not in examples:
        examples.pop("", None)
    return list(examples.values())[:2] if len(examples) > 1 else []

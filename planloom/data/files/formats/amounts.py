"""The cell formats that tidying adds: columns of money, percentages and other numbers as people write them."""

import re
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from planloom.data.files.formats import Findings, numbers
from planloom.data.files.formats.cell_formats import (
    MARK_ADVICE,
    NUMBER_TYPES,
    STAYED_TEXT,
    CellFormat,
    FormatMismatch,
    matches,
    matching,
    non_numeric_formats,
    plain_number,
    spaced_offset_format,
)
from planloom.data.files.formats.numbers import NumberStyle
from planloom.data.files.formats.options import FileOptions
from planloom.data.records import Doubt
from planloom.text import tokenize

_CODE_NAME = re.compile(
    r"(.* )?(\w*phone|tel\w{0,5}|mobile|cell|fax|zip|\w*code|plz|prefix|id|sku|ean|upc|isbn|iban|ssn|ip|ref|reference"
    r"|version|account|acct|\w*konto|\w*nummer|number|no|nr)( \d)?"
)
# Digits that are dialled or looked up: a long number after a plus, or nine digits in threes.
_DIALLED = r"\+?[0-9]+|\+[0-9]{1,3}( [0-9]{3}){2,}|[0-9]{3}( [0-9]{3}){2}|[0-9]{3}(\.[0-9]{3}){2,3}"


def name_words(name: str) -> str:
    return " ".join(tokenize(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))


def names_a_code(name: str) -> bool:
    """Whether a column's name says that its digits identify something."""
    return bool(_CODE_NAME.fullmatch(name_words(name)))


def tidy_formats(name: str, options: FileOptions, style: NumberStyle) -> list[CellFormat]:
    """In order of preference. Where two would read a whole column differently, one that keeps it as text is first."""
    whole, *fractions = (CellFormat(kind, partial(plain_number, kind)) for kind in NUMBER_TYPES)
    mark = options.decimal or style.mark

    def written(mark: str) -> list[CellFormat]:
        is_settled = bool(options.decimal) or style.settles(mark)
        readers = [AmountReader(kind, mark, is_settled) for kind in NUMBER_TYPES]
        return [CellFormat(reader.kind, reader) for reader in readers]

    def text(pattern: str) -> CellFormat:
        return CellFormat(pa.string(), partial(matching, pattern))

    if names_a_code(name):
        codes = [text(r"[-+() .0-9]+")]
    elif options.decimal:
        codes = []
    else:
        small = written(mark)[0]
        signed = replace(small, read=lambda cells: small.read(matching(r"\+?[0-9]{1,3}", cells)))
        codes = [signed, text(_DIALLED)]
    found = [whole]
    if not options.decimal and style.delimiter == ";" and len(style.marks) != 1:
        # Programs write semicolons with points for decimals too.
        unsure = 'is text, as the mark in "{cell}" may be for decimals or for thousands.'
        found.append(
            replace(text(r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"), doubt=Doubt(STAYED_TEXT, unsure, advice=MARK_ADVICE))
        )
    found += fractions if mark == "." else []
    found += [*non_numeric_formats(options), spaced_offset_format(), *codes, *written(mark)]
    if not options.decimal:
        found += written(",") if mark == "." else fractions + written(".")
    return found


class AmountReader:
    """Reads the pieces of one column, and remembers what they showed."""

    def __init__(self, kind: pa.DataType, mark: str, is_settled: bool) -> None:
        self.kind = kind
        self._mark = mark
        self._is_settled = is_settled
        self._units: set[str] = set()
        self._has_dashes = False
        self._scaled = self._ambiguous = ""

    @property
    def unit(self) -> str:
        return max(self._units, default="")

    def __call__(self, cells: pa.Array) -> pa.Array:
        if pc.all(matches(r"-?[0-9]([0-9.,]*[0-9])?", cells), min_count=0).as_py():
            self._meet("")
            return plain_number(self.kind, self._ungrouped(cells))
        dashes = pc.match_substring_regex(cells, numbers.DASH)
        spelt = pc.replace_substring_regex(cells, numbers.BARE_POINT, r"\10.\2")
        parts = pc.extract_regex(pc.if_else(dashes, "0", spelt), numbers.PARTS)
        if parts.null_count > cells.null_count:
            raise FormatMismatch
        before, digits, after = parts.flatten()
        shapes = pc.binary_join_element_wise(before, after, "#").dictionary_encode()
        found = [numbers.surroundings(shape) for shape in shapes.dictionary.to_pylist()]
        if len(known := [around for around in found if around]) < len(found):
            raise FormatMismatch
        # Zero is the same in any unit.
        for at in pc.unique(shapes.indices.filter(pc.not_equal(digits, "0"))).to_pylist():
            self._meet(known[at].unit)
        self._has_dashes |= bool(pc.any(dashes).as_py())
        signs = pa.array(["-" * around.is_negative for around in known]).take(shapes.indices)
        plain = pc.binary_join_element_wise(signs, self._ungrouped(digits), "")
        if not any(around.exponent for around in known):
            return plain_number(self.kind, plain)
        if self.unit == "%" and self.kind != pa.float64():
            raise FormatMismatch
        plain_number(pa.float64(), plain)
        # As text, so that 62.5% is the very number that 0.625 is.
        exponents = pa.array([f"e{around.exponent}" if around.exponent else "" for around in known])
        values = pc.binary_join_element_wise(plain, exponents.take(shapes.indices), "").cast(pa.float64())
        self._scaled = self._scaled or cells.filter(pc.not_equal(exponents.take(shapes.indices), ""))[0].as_py()
        return values.cast(self.kind)

    def findings(self, name: str) -> Findings:
        found = Findings(units={name: self.unit} if self.unit else {})
        if self.unit == "%":
            found.notes.append("Percentages are fractions: 5% is 0.05.")
        elif self._scaled:
            found.notes.append(f'"{name}" is in whole {self.unit}, multiplied out from cells such as {self._scaled}.')
        if self._has_dashes:
            found.notes.append(f'In "{name}", a dash is 0.')
        if self._ambiguous and not self._is_settled:
            role = "decimals" if self._mark in self._ambiguous else "thousands"
            said = f'In column "{name}", the mark in "{self._ambiguous}" was taken to be for {role}.'
            found.doubts.append(Doubt("Decimal marks were guessed", said, name, MARK_ADVICE))
        return found

    def _meet(self, unit: str) -> None:
        """Accountants mark only some cells with the currency, but a bare number among percentages is unclear."""
        self._units.add(unit)
        if len(self._units - {""}) > 1 or self._units == {"", "%"}:
            raise FormatMismatch

    def _ungrouped(self, digits: pa.Array) -> pa.Array:
        matching(f"-?{numbers.digits_pattern(self._mark)}", digits)
        if not self._is_settled and len(marked := digits.filter(pc.match_substring_regex(digits, "[.,]"))):
            self._ambiguous = self._ambiguous or marked[0].as_py()
            self._is_settled = not pc.all(matches(f"-?{numbers.EITHER_MARK}", marked)).as_py()
        groups = numbers.GROUP_MARKS + ("," if self._mark == "." else ".")
        return pc.replace_substring(pc.replace_substring_regex(digits, f"[{groups}]", ""), self._mark, ".")

"""The type of a column of text, judged on every cell. A type is chosen only where it loses nothing."""

import pyarrow as pa
import pyarrow.compute as pc

_INTEGER = r"-?(0|[1-9]\d*)"
# A double holds a whole number of 15 digits, and is written with up to 17.
_FRACTIONS = "|".join(rf"[1-9]\d{{{whole - 1}}}(\.\d{{1,{17 - whole}}}0*)?" for whole in range(1, 16))
# "12E3" is more often a code than a number, so an exponent needs a point or a sign.
_EXPONENT = r"\d(\.\d+[eE][+-]?|[eE][+-])(\d\d?|[0-2]\d\d)"
_DATE = r"([1-9]\d{3}|0\d\d[1-9])-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_CANDIDATES = {
    pa.int64(): _INTEGER,
    pa.float64(): rf"-?(0|0?\.0*\d{{1,17}}0*|{_FRACTIONS}|{_EXPONENT}|inf)",
    pa.decimal128(38, 18): rf"{_INTEGER}(\.\d{{1,18}})?",
    pa.bool_(): "(?i:true|false)",
    pa.date32(): _DATE,
    pa.timestamp("us"): f"{_DATE}({_CLOCK})?",
    pa.timestamp("us", "UTC"): rf"{_DATE}{_CLOCK}(Z|[+-]\d\d(:?\d\d)?)",
}
_MISSING = pa.array(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "None", r"\N"])


class ColumnType:
    """Sees a column in pieces, and then converts those pieces."""

    def __init__(self) -> None:
        self._candidates = list(_CANDIDATES)
        self._has_values = self._has_fraction = False
        self._markers: set[str] = set()

    def see(self, cells: pa.Array) -> None:
        if not self._candidates:
            return
        values = _trimmed(pc.unique(cells)).drop_null()
        marked = pc.is_in(values, _MISSING)
        self._markers.update(values.filter(marked).to_pylist())
        values = values.filter(pc.invert(marked))
        if len(values):
            self._has_values = True
            self._candidates = [kind for kind in self._candidates if _holds(kind, values)]
            if not self._has_fraction and pa.decimal128(38, 18) in self._candidates:
                self._has_fraction = pc.any(pc.match_substring(values, ".")).as_py()

    @property
    def type(self) -> pa.DataType:
        # Whole numbers too long for BIGINT are identifiers.
        kinds = [kind for kind in self._candidates if self._has_fraction or not pa.types.is_decimal(kind)]
        return kinds[0] if kinds and self._has_values else pa.string()

    @property
    def markers(self) -> list[str]:
        """The spellings of "missing", such as N/A, that become NULL."""
        return [] if self.type == pa.string() else sorted(self._markers)

    def convert(self, cells: pa.Array) -> pa.Array:
        if self.type == pa.string():
            return cells
        cells = _trimmed(cells)
        return (pc.if_else(pc.is_in(cells, _MISSING), None, cells) if self._markers else cells).cast(self.type)


def _trimmed(cells: pa.Array) -> pa.Array:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _holds(kind: pa.DataType, values: pa.Array) -> bool:
    pattern = f"^(?:{_CANDIDATES[kind]})$"
    # The first value alone rules most types out.
    if not all(pc.all(pc.match_substring_regex(some, pattern)).as_py() for some in (values[:1], values)):
        return False
    try:
        values.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True

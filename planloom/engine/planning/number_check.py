"""The figures that an answer states, and whether any evidence holds them.

Prose is read narrowly, so that a date or a name is never taken for a figure. Evidence is read broadly: any run of
digits counts. A figure may be in scientific notation, in any country's marks, or a bound such as "p < 0.001". Signs
are ignored, since "fell by 5" reports -5.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from planloom.artifacts import Artifact

if TYPE_CHECKING:
    import pyarrow as pa

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_DAYS = r"\d\d?(?:\s?[-\u2013]\s?\d\d?)?"
_LEVEL = r"(?<![\d.])(?:0?\.(?:10?|05|01|001)\b|(?:1|5|10) ?%)"
_NO_FIGURES = re.compile(
    "|".join(
        [
            r"<artifact\b[^<>]*>|```[\s\S]*?```|`[^`\n]*`|https?://\S+",
            r"\b\d{4}-\d\d(?:-\d\d)?\b|\b\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d\d?:\d\d(?::[\d.]+)?",
            r"\b\d+(?:\.\d+){2,}(?:,\d+)?",
            rf"\b{_MONTH} {_DAYS}\b(?![,.]?\d|%)|\b{_DAYS} {_MONTH}|\b\d\d? ?(?i:[ap]m)\b",
            r"^[ \t>*#(-]*\d{1,3}[.)]\**[ \t]|^\|\s*\d\d?\s*(?=\|)|\(\d\)|\[\d+\]",
            r"(?i:\b(?:top|bottom|first|last|step|line|version|rank|week|no\.)) \d{1,3}\b(?![,.]?\d)",
            r"#\d+|\b[A-Za-z]\w*(?:-\d+)+",
            # The base of a rate, and the customary levels of statistics, are conventions and not results.
            r"\bper 10*(?:,000)*[kKM]?\b(?![.,]\d)",
            r"\b(?:90|95|99)\s?%\**\s(?i:CIs?\b|confidence|credible|prediction|interval|level)",
            rf"{_LEVEL}\**\s(?i:level|significance|threshold)",
            rf"(?i:\u03b1|\balpha|\blevel|\bthreshold)(?: ?=| of)? ?{_LEVEL}",
            rf"(?i:\bsignifican\w+ at(?: the)?) {_LEVEL}|\bp ?[>≥] ?0?\.(?:05|10?)\b",
        ]
    ),
    re.MULTILINE,
)
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mm": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9}
_SCALES |= {"trillion": 1e12}
_GROUP = "[ '\u2019\u202f\u00a0]"
# Each way to write a number, with its decimal mark. "1,234" fits two of them, and either reading will do.
_NOTATIONS = [
    (re.compile(rf"(?:\d{{1,3}}(?:(?:,\d\d)*,\d{{3}}|{_GROUP}\d{{3}})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"), "."),
    (re.compile(rf"(?:[1-9]\d{{0,2}}(?:\.\d{{3}}|{_GROUP}\d{{3}})+(?!\d)|\d+)(?:,\d+)?"), ","),
]
_POWER = r"[-+\u2212\u2013]?\d{1,3}"
_FIGURE = re.compile(
    rf"(?P<currency>[$€£¥₹])?(?<![\w.])(?P<digits>(?>\d{{1,3}}(?:{_GROUP}\d{{3}})+(?!\d)|\d+)(?:[.,]\d+)*+|\.\d++)"
    rf"(?:(?:[eE]|\s?(?:[x*\u00d7·]|\\times|\\cdot)\s?10(?:\^|\*\*|(?=[⁻⁰¹²³⁴-⁹])))"
    rf"[({{]?(?P<power>{_POWER}|⁻?[⁰¹²³⁴-⁹]{{1,3}})[)}}]?)?+"
    r"(?:(?P<percent>\s?%| percent(?:age)?\b| per cent\b)"
    r"|(?P<scale>(?i:k|mm?|bn?| thousand| million| billion| trillion))\b|(?![\w@]))"
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\u2212\u2013", "0123456789---")
_HEDGE = re.compile(r"(?i)(?:about|around|roughly|approximately|approx\.|nearly|almost|some|~|≈)[\s*]*$")
_AT_LEAST = re.compile(
    r"(?i)(?:\b(?:over|above|(?:more|greater|higher) than|at least|exceed\w*)|\S ?>=?|≥|&gt;)[\s*]*$"
)
_AT_MOST = re.compile(r"(?i)(?:\b(?:under|below|(?:less|fewer|lower|smaller) than|at most|within)|<=?|≤|≪|&lt;)[\s*]*$")
# Stands for a measured zero, such as a p-value printed as 0.000, which is below any bound. An index of 0 is not.
_TINY = 5e-324
_DIGITS = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_YEARS = range(1900, 2101)
# A reader can count this many rows of a preview by eye.
_COUNTABLE = 10
_MOST_CELLS_PARSED = 10_000


@dataclass(frozen=True)
class Figure:
    """`spans` are the ranges of values that would be written so. A bare figure is a whole number with no unit."""

    written: str
    digits: str
    spans: tuple[tuple[float, float], ...]
    is_bare: bool


def figures_in(text: str) -> list[Figure]:
    prose = _NO_FIGURES.sub(" ; ", text)
    figures: dict[str, Figure] = {}
    for found in _FIGURE.finditer(prose):
        figure = _figure(found, prose[max(0, found.start() - 20) : found.start()])
        is_year = figure.is_bare and len(figure.written) == 4 and int(figure.digits) in _YEARS
        # "None", "one" and "all" need no arithmetic.
        if not is_year and figure.written not in ("0", "1", "0%", "100%"):
            figures.setdefault(figure.written, figure)
    return list(figures.values())


def _figure(found: re.Match[str], before: str) -> Figure:
    written, is_alone = found["digits"], found[0] == found["digits"]
    readings = [
        re.sub(rf"[^\d{mark}]", "", written).replace(",", ".") for form, mark in _NOTATIONS if form.fullmatch(written)
    ]
    if not readings or (is_alone and not _NOTATIONS[0][0].fullmatch(written)):
        readings += re.findall(r"\d+(?:\.\d+)?", written)  # A list with no spaces, such as 12,34.
    scale = _SCALES.get((found["scale"] or "").strip().lower(), 1.0)
    # A table may count in thousands or millions itself.
    scales = {1.0, 0.01} if found["percent"] else {1.0, scale, min(scale, 1e3)}
    power = float(f"1e{(found['power'] or '0').translate(_SUPERSCRIPTS)}")
    spans = tuple(_span(digits, before, each * power) for digits in readings for each in scales)
    return Figure(found[0], readings[0], spans, is_bare=is_alone and "." not in readings[0])


def _span(digits: str, before: str, scale: float) -> tuple[float, float]:
    value, decimals = float(digits), len(digits.partition(".")[2])
    zeros = 0 if decimals else min(len(digits) - len(digits.rstrip("0")), 30)
    is_floor, is_ceiling = _AT_LEAST.search(before), _AT_MOST.search(before)
    if is_ceiling and 0 < value * scale < 1:
        return _TINY, value * scale * (1 + 1e-12)
    if is_floor or is_ceiling:
        slack = 10.0 ** (zeros - decimals)
    elif _HEDGE.search(before):
        slack = 10.0 ** (zeros - decimals) / 2
    else:
        # Without a hedge, 12,300 may be a rounding, but 300 is not one of 260.
        slack = 10.0 ** (max(0, min(zeros, len(digits) - 2) if zeros > 1 else 0) - decimals) / 2
    slack += value * 1e-12
    low, high = value - slack, value + slack
    # A round bound, such as "over 50%", may be well short of the value. "Over 38 orders" may be no bound at all.
    if (is_floor or is_ceiling) and (zeros or len(digits.strip("0.")) == 1):
        low, high = max(low, value / 2) if is_floor else value / 2, value * 2 if is_floor else high
    return low * scale, high * scale


def unsupported(figures: list[Figure], texts: list[str], artifacts: list[Artifact]) -> list[Figure]:
    """The figures that nothing holds. Artifacts are read smallest first, and only while one is still sought."""
    artifacts = sorted({each.digest: each for each in artifacts}.values(), key=lambda each: each.row_count or 0)
    sizes = [size for each in artifacts for size in (each.row_count or 0, len(each.columns))]
    lines = [text.count("\n") for text in texts]
    countable = min(_COUNTABLE, max(sizes + lines, default=0))
    figures = [figure for figure in figures if not (figure.is_bare and float(figure.digits) <= countable)]
    labels = [label for each in artifacts for label in (each.title, *each.columns)]
    figures = _without(figures, [*sizes, *_numbers([*texts, *labels])])
    for artifact in artifacts:
        if figures and artifact.kind == "text":
            figures = _without(figures, list(_numbers([artifact.text or ""])))
        elif figures and artifact.row_count:
            for column in artifact.to_arrow().columns:
                figures = _without_column(figures, column)
    return figures


def _numbers(texts: Iterable[str]) -> Iterator[float]:
    for text in texts:
        # A comma may part two numbers, or the thousands of one.
        for reading in {text, re.sub(r"(?<=\d)[,_](?=\d{3})", "", text)}:
            yield from (float(each) or _TINY * ("." in each[:-1]) for each in _DIGITS.findall(reading))
        for found in _FIGURE.finditer(text):
            if found["scale"] or found["percent"] or found["power"] or not found["digits"].replace(".", "").isdigit():
                yield from ((low + high) / 2 for low, high in _figure(found, "").spans)


def _without(figures: list[Figure], values: Any) -> list[Figure]:
    import numpy as np

    held = np.sort(np.abs(np.asarray(values, dtype=float)))
    return [
        figure
        for figure in figures
        if all(held.searchsorted(low) == held.searchsorted(high, "right") for low, high in figure.spans)
    ]


def _without_column(figures: list[Figure], column: "pa.ChunkedArray[Any]") -> list[Figure]:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if not figures:
        return figures
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        values = column.drop_null().cast(pa.float64(), safe=False).to_numpy()
        return _without(figures, values if pa.types.is_integer(kind) else abs(values).clip(min=_TINY))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _without_column(figures, pc.list_flatten(column))
    if pa.types.is_struct(kind):
        for field in column.flatten():
            figures = _without_column(figures, field)
        return figures
    if pa.types.is_temporal(kind) and not pa.types.is_duration(kind):
        return figures
    cells = column.slice(0, _MOST_CELLS_PARSED).to_pylist()
    if len(column) > _MOST_CELLS_PARSED and (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        # Parsing every cell would take seconds, so further down only those that spell a figure's digits are.
        spelled = "|".join(",?".join(map(re.escape, figure.digits)) for figure in figures)
        matching = column.filter(pc.match_substring_regex(column, f"(^|[^0-9])({spelled})([^0-9]|$)"))
        cells += matching.unique().slice(0, _MOST_CELLS_PARSED).to_pylist()
    return _without(figures, list(_numbers(set(map(str, cells)))))

"""Charts as SVG pictures, for a light page or a dark one, and where their marks lie, so that a page can name them."""

from collections.abc import Iterator
from typing import Any, Literal
from xml.etree import ElementTree

from planloom import Artifact
from planloom.artifacts.charts import objects, unescaped
from planloom.artifacts.drawing import draw, standalone
from planloom.errors import UsageError
from planloom.interfaces.http.content.cache import Cache
from planloom.interfaces.http.shapes import LINE, Shape
from planloom.text import shorten

Theme = Literal["light", "dark"]

_CACHE_BYTES = 32 * 2**20
_INK, _RULE, _GRID = "#e2e5ea", "#8b929e", "#3a404a"
_LABELS = {"labelColor": _INK, "titleColor": _INK}
_DARK = {
    "axis": {**_LABELS, "domainColor": _RULE, "tickColor": _RULE, "gridColor": _GRID},
    "legend": _LABELS,
    "header": _LABELS,
    "title": {"color": _INK, "subtitleColor": _INK},
    "text": {"color": _INK},
    "rule": {"color": _INK},
    "view": {"stroke": _GRID},
}
_MOST_MARKS = 10_000
_COMPOSED = ("facet", "repeat", "concat", "hconcat", "vconcat")
_FACETS = ("facet", "row", "column")
# A line is one mark. Points too small to see give each of its values a place of its own.
_POINTS = {"line": {"point": {"size": 2}}, "area": {"point": {"size": 2}}}
_SPACING = {"axisXQuantitative": {"labelSeparation": 12}, "axisXTemporal": {"labelSeparation": 12}}


class Mark(Shape):
    """`path` and `transform` are as in SVG."""

    label: str
    path: str
    transform: str


class Marks(Shape):
    """`width` and `height` are the picture's."""

    width: float
    height: float
    items: list[Mark]


class Pictures:
    def __init__(self) -> None:
        self._cache = Cache(_CACHE_BYTES, len)

    def svg(self, artifact: Artifact, theme: Theme, width: int | None) -> bytes:
        if (spec := artifact.spec) is None:
            raise UsageError(f'The artifact "{artifact.identifier}" is a {artifact.kind}, not a chart.')

        def drawn() -> bytes:
            # The page shows the artifact's title. The font has the widths by which the labels were laid out.
            config = {"font": "Arial, Liberation Sans, sans-serif", **_as_dict(spec.get("config"))}
            chart = standalone(
                artifact.title, {"title": None, **spec, "config": config}, artifact._table(), artifact._timezone
            )
            chart = chart if width is None else _fitted(chart, width)
            return draw(artifact.identifier, _darkened(chart) if theme == "dark" else chart, ".svg")

        return bytes(self._cache.get((artifact.digest, artifact.title, artifact._timezone, theme, width), drawn))

    def marks(self, artifact: Artifact, theme: Theme, width: int | None) -> Marks:
        picture = ElementTree.fromstring(self.svg(artifact, theme, width))
        items = list(_marks(picture, ""))[:_MOST_MARKS]
        return Marks(width=float(picture.attrib["width"]), height=float(picture.attrib["height"]), items=items)


def _marks(group: ElementTree.Element, transform: str) -> Iterator[Mark]:
    """Vega describes each mark for screen readers. A whole line or area has only its first row's description."""
    for element in group:
        placed = f"{transform} {element.get('transform', '')}".strip()
        label, path = element.get("aria-label"), element.get("d")
        if label and path and element.get("aria-roledescription") not in ("line mark", "area mark", "trail mark"):
            yield Mark(label=shorten(label, LINE), path=path, transform=placed)
        yield from _marks(element, placed)


def _fitted(chart: dict[str, Any], width: int) -> dict[str, Any]:
    """As wide as this in all, axes and legends included. Vega-Lite can't do that for a chart of several views."""
    encoding, config = _as_dict(chart.get("encoding")), _as_dict(chart.get("config"))
    defaults: dict[str, dict[str, Any]] = {**_POINTS, **_SPACING}
    if not any(key in chart for key in _COMPOSED) and not any(key in encoding for key in _FACETS):
        chart = {**chart, "width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
        defaults["axisXDiscrete"] = {"labelAngle": _label_angle(chart, width)}
    return {**chart, "config": config | {part: own | _as_dict(config.get(part)) for part, own in defaults.items()}}


def _label_angle(chart: dict[str, Any], width: int) -> int:
    """Level where the categories have room for it."""
    encodings = objects([chart.get("encoding"), chart.get("layer")])
    fields = {unescaped(str(_as_dict(each.get("x")).get("field"))) for each in encodings}
    labels = {str(row[field]) for row in chart["data"]["values"] for field in fields & row.keys()}
    needed = len(labels) * (7 * max(map(len, labels), default=0) + 8)
    return 0 if labels and needed < 0.75 * width else -45


def _darkened(chart: dict[str, Any]) -> dict[str, Any]:
    config = _as_dict(chart.get("config"))
    recoloured = {part: _as_dict(config.get(part)) | colours for part, colours in _DARK.items()}
    return {**chart, "background": "transparent", "config": config | recoloured}


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

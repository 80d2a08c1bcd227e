"""Charts as SVG pictures, for a light page or a dark one."""

from typing import Any, Literal

from planloom import Artifact
from planloom.artifacts.drawing import draw, standalone
from planloom.errors import UsageError
from planloom.interfaces.http.content.cache import Cache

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


class Pictures:
    def __init__(self) -> None:
        self._cache = Cache(_CACHE_BYTES, len)

    def svg(self, artifact: Artifact, theme: Theme) -> bytes:
        if (spec := artifact.spec) is None:
            raise UsageError(f'The artifact "{artifact.identifier}" is a {artifact.kind}, not a chart.')

        def drawn() -> bytes:
            # The page shows the artifact's title. The font has the widths by which the labels were laid out.
            config = {"font": "Arial, Liberation Sans, sans-serif", **_as_dict(spec.get("config"))}
            chart = standalone(
                artifact.title, {"title": None, **spec, "config": config}, artifact._table(), artifact._timezone
            )
            return draw(artifact.identifier, _darkened(chart) if theme == "dark" else chart, ".svg")

        return bytes(self._cache.get((artifact.digest, artifact.title, artifact._timezone, theme), drawn))


def _darkened(chart: dict[str, Any]) -> dict[str, Any]:
    config = _as_dict(chart.get("config"))
    recoloured = {part: _as_dict(config.get(part)) | colours for part, colours in _DARK.items()}
    return {**chart, "background": "transparent", "config": config | recoloured}


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

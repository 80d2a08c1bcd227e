"""What a result depends on. Results are kept together, or used again, only while this stays the same."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from planloom.engine.internal import Engine, Internals
from planloom.evals.suite import Case
from planloom.primitives import planner_guide

_PACKAGE = Path(__file__).parents[1]
# They change no result, and one may hold a password.
_STORAGE = ("database", "blobs", "lease_seconds")


def conditions_of(engine: Engine, strategy: str, repeat: int, scorers: Sequence[Callable[..., Any]]) -> dict[str, Any]:
    """As JSON values. The digest of the prompts covers the user's notes, which are part of them."""
    internals = Internals(engine)
    models = internals.models
    templates = [path.read_text(encoding="utf-8") for path in sorted(_PACKAGE.rglob("*.jinja"))]
    # The primitives' entries in the planner's prompt are kept in their own modules.
    templates = [text.replace("{{ primitives }}", planner_guide()) for text in templates]
    # An unset `encoder` is left out, so that experiments from before that setting still match.
    omitted = {"model", "fast_model", "destinations", *_STORAGE, *(() if engine.settings.encoder else ("encoder",))}
    return {
        "strategy": strategy,
        "repeat": repeat,
        "models": {"model": models.planner().id if models.configured else None, "fast_model": models.fast.id},
        "prompts": _digest([templates, internals.description.notes()]),
        "settings": engine.settings.model_dump(mode="json", exclude=omitted),
        "scorers": [name_of(scorer) for scorer in scorers],
    }


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each model, setting or other condition that differs, with both values."""
    old, new = ({**each, **each["models"], **each["settings"]} for each in (before, after))
    names = [name for name in old | new if name not in ("models", "settings")]
    return {name: [old.get(name), new.get(name)] for name in names if old.get(name) != new.get(name)}


def trial_keys(case: Case, repeat: int) -> list[str]:
    """They change with the case, its plan, and the files of its tools and sources."""
    files = [_stamp(place) for place in (*case.tools, *case.sources.values())]
    return [_digest([case.id, case.fingerprint, files, index]) for index in range(repeat)]


def name_of(scorer: Callable[..., Any]) -> str:
    return str(getattr(scorer, "__name__", type(scorer).__name__))


def _stamp(place: object) -> list[tuple[int, int]]:
    """Sizes and times of change. A URL has none."""
    with suppress(OSError, ValueError):
        path = Path(str(place))
        files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
        return [(facts.st_size, facts.st_mtime_ns) for facts in map(Path.stat, files)]
    return []


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]

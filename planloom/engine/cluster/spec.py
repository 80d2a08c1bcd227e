"""What a worker needs to open the caller's Engine, and how Python objects are packed for the journey.

Whatever can be imported goes by name, and the rest, such as a closure or all of `__main__`, as a copy.
"""

import dataclasses
import io
import os
import pickle
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from planloom.engine.cluster.connection import library
from planloom.engine.plans.plan import Plan
from planloom.engine.settings import Settings, read_file
from planloom.errors import UsageError, redact
from planloom.tools import Tool
from planloom.tools.parameters import layers


@dataclass(frozen=True)
class EngineSpec:
    """The Engine's arguments, with the caller's `planloom.toml` as `file`, and where relative paths start."""

    workspace: Path
    file: Mapping[str, Any]
    sources: Mapping[str, Any]
    tools: list[Any]
    notes: str | None
    relationships: Sequence[str] | None
    views: Mapping[str, Any] | None
    settings: Settings
    directory: str = field(default_factory=os.getcwd)

    @classmethod
    def of(
        cls,
        workspace: Path,
        sources: Mapping[str, Any] | None,
        tools: Any,
        notes: str | None,
        relationships: Sequence[str] | None,
        views: Mapping[str, Any] | None,
        settings: Settings,
    ) -> "EngineSpec":
        """From arguments that an Engine has accepted."""
        listed = [tools] if isinstance(tools, str | os.PathLike | Tool) else list(tools or ())
        return cls(workspace, read_file(workspace), dict(sources or {}), listed, notes, relationships, views, settings)

    @property
    def is_shared(self) -> bool:
        return bool(self.settings.database and self.settings.blobs)

    def packed(self) -> bytes:
        parts = {f'The source "{name}"': source for name, source in self.sources.items()}
        parts |= {f'The tool "{tool.name}"': tool for tool in self.tools if isinstance(tool, Tool)}
        parts |= {f"The setting {name}": getattr(self.settings, name) for name in ("model", "fast_model")}
        return pack(self, parts)


def pack(whole: object, parts: Mapping[str, object]) -> bytes:
    """If `whole` can't be packed, the error names the one of its `parts` that is to blame."""
    library()  # First, so that a missing extra isn't blamed on a part.
    try:
        return _dumps(whole)
    except Exception as error:
        culprit = next((name for name, part in parts.items() if not _can_pack(part)), "This work")
        raise UsageError(
            redact(
                f"{culprit} can't be sent to the Ray cluster: {error}. Open connections and locks where they are "
                "used, or keep them in a tools file or a module that every node has."
            )
        ) from error


def unpack(packed: bytes) -> Any:
    """Only the caller's own Engine sends these. Nothing that a plan made is ever unpickled."""
    try:
        return pickle.loads(packed)
    except Exception as error:
        raise UsageError(
            f"A tool, a model or a context can't be loaded: {type(error).__name__}: {error}. "
            "Install the modules that they use on every node."
        ) from None


def _can_pack(value: object) -> bool:
    try:
        _dumps(value)
    except Exception:
        return False
    return True


def _dumps(value: object) -> bytes:
    _pickler()(packed := io.BytesIO()).dump(value)
    return packed.getvalue()


@cache
def _pickler() -> Any:
    base = library().cloudpickle.CloudPickler
    # A copied dataclass's fields would otherwise each have a copy of MISSING, which reads as a default.
    missing = {type(dataclasses.MISSING): lambda _: (getattr, (dataclasses, "MISSING"))}
    reducers = base.dispatch_table.new_child({Tool: _reduced, Plan: _unparsed, **missing})
    return type("Pickler", (base,), {"dispatch_table": reducers})


def _unparsed(plan: Plan) -> Any:
    return partial(Plan, plan.source, name=plan.name, version=plan.version), ()


def _reduced(tool: Tool) -> Any:
    """A tool without its validators, which are made again on the node."""
    module, name = sys.modules.get(tool.__module__), getattr(tool, "__qualname__", "")
    if getattr(module, name, None) is tool and tool.__module__ != "__main__" and getattr(module, "__spec__", None):
        return getattr, (module, name)
    return Tool, (tool.__wrapped__, tool.is_action, tool.timeout, _quoted_types(tool))


def _quoted_types(tool: Tool) -> dict[str, Any]:
    """What its annotations name in quotes. A function's copy has only the globals that its code uses."""
    *_, innermost = layers(tool)
    known = {**getattr(innermost, "__globals__", {}), **tool._names}
    found: dict[str, Any] = {}
    waiting = [innermost]
    while waiting:
        written = " ".join(map(str, getattr(waiting.pop(), "__annotations__", {}).values()))
        for word in set(re.findall(r"\w+", written)) & known.keys() - found.keys():
            if not isinstance(known[word], Tool) and _can_pack(known[word]):
                found[word] = known[word]
                waiting += getattr(known[word], "__mro__", ())
    return found

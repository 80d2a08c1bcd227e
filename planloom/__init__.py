"""Planloom: a model writes a Python plan, a sandbox runs it, and every run replays.

These names are the whole public surface. Each is imported when first used, so `import planloom` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planloom.artifacts import Artifact
    from planloom.data import Source
    from planloom.engine.engine import Engine
    from planloom.engine.plans.plan import Plan
    from planloom.engine.records import Answer, Call, Event, Run
    from planloom.errors import (
        ClarificationNeeded,
        ConflictError,
        ForbiddenError,
        LimitError,
        ModelError,
        NotFoundError,
        PlanloomError,
        PrimitiveError,
        ReplayError,
        RunError,
        SandboxError,
        SettingsError,
        StorageError,
        ToolError,
        UsageError,
    )
    from planloom.evals import Experiments, evaluate
    from planloom.models import AnthropicModel, ChatModel, FunctionModel, Model, Reply, Request, Usage
    from planloom.tools import ToolContext, action, tool

__all__ = [
    "Answer",
    "AnthropicModel",
    "Artifact",
    "Call",
    "ChatModel",
    "ClarificationNeeded",
    "ConflictError",
    "Engine",
    "Event",
    "Experiments",
    "ForbiddenError",
    "FunctionModel",
    "LimitError",
    "Model",
    "ModelError",
    "NotFoundError",
    "Plan",
    "PlanloomError",
    "PrimitiveError",
    "ReplayError",
    "Reply",
    "Request",
    "Run",
    "RunError",
    "SandboxError",
    "SettingsError",
    "Source",
    "StorageError",
    "ToolContext",
    "ToolError",
    "Usage",
    "UsageError",
    "action",
    "evaluate",
    "tool",
]

# In order of weight, so that a light name loads no heavy module.
_HOMES = (
    "errors",
    "models",
    "tools",
    "data",
    "artifacts",
    "engine.plans.plan",
    "engine.records",
    "engine.engine",
    "evals",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version(__name__)
        for home in _HOMES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"planloom.{home}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'planloom' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

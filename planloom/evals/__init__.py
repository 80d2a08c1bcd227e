"""Measuring plans against known answers. Each name is imported when first used, as it loads the engine."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planloom.evals.experiments import Experiments
    from planloom.evals.results import Experiment
    from planloom.evals.runner import evaluate

__all__ = ["Experiment", "Experiments", "evaluate"]

_HOMES = {"Experiment": "results", "Experiments": "experiments", "evaluate": "runner"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

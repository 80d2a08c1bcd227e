"""A solver turns rows into answers. They differ in how they use a model, and share the cache."""

from planloom.models import Dispatcher, Model
from planloom.models.local import as_embedded
from planloom.primitives.solvers.base import Solver
from planloom.primitives.solvers.embedded import EmbeddedSolver
from planloom.primitives.solvers.packed import PackedSolver
from planloom.primitives.solvers.per_row import PerRowSolver
from planloom.storage.cache import Cache


def solvers_for(model: Model, dispatcher: Dispatcher, cache: Cache | None) -> list[Solver]:
    """One run's solvers. A task goes to the first that can solve it, and the last can solve any."""
    per_row = PerRowSolver(model, dispatcher, cache)
    if local := as_embedded(model):
        return [EmbeddedSolver(local, cache), per_row]
    return [PackedSolver(model, per_row), per_row]

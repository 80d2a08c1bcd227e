"""Models: the seam, its adapters, and the pacing and budget of calls through it."""

from planloom.models.dispatcher import Dispatcher
from planloom.models.meter import Meter, Usage
from planloom.models.seam import FunctionModel, Model, Reply, Request, RequestRejected, cache_id, context_window

__all__ = [
    "Dispatcher",
    "FunctionModel",
    "Meter",
    "Model",
    "Reply",
    "Request",
    "RequestRejected",
    "Usage",
    "cache_id",
    "context_window",
]

"""The `Model` protocol, its adapters, and the concurrency limit, retries and budget of calls to a model."""

from planloom.models.choice import Models, choose_models
from planloom.models.dispatcher import Dispatcher
from planloom.models.local import LocalModel
from planloom.models.meter import Meter, Usage
from planloom.models.protocol import FunctionModel, Model, Reply, Request, RequestRejected, cache_id, context_window
from planloom.models.providers.anthropic import AnthropicModel
from planloom.models.providers.chat import ChatModel

__all__ = [
    "AnthropicModel",
    "ChatModel",
    "Dispatcher",
    "FunctionModel",
    "LocalModel",
    "Meter",
    "Model",
    "Models",
    "Reply",
    "Request",
    "RequestRejected",
    "Usage",
    "cache_id",
    "choose_models",
    "context_window",
]

"""Ollama: Chat Completions, with a guard for its small window.

Ollama answers 200 to a prompt that doesn't fit, after dropping all but a window, or half a window, of it.
"""

import os
import string
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from planloom.models.protocol import TOO_LONG, Reply, Request, estimate_tokens
from planloom.models.providers.chat import ChatModel

if TYPE_CHECKING:
    import httpx2

_PORT = 11434
_DEFAULT_WINDOW = 4096
_SMALLEST_WINDOW = 2048
_SLACK = 4
_IMAGES = frozenset({"image/png", "image/jpeg", "image/webp"})


class OllamaModel(ChatModel):
    """A model of the Ollama server at OLLAMA_HOST."""

    def __init__(self, name: str, *, client: "httpx2.Client | None" = None) -> None:
        self._root = _root_url(os.environ.get("OLLAMA_HOST", "").strip().rstrip("/"))
        super().__init__(name, base_url=f"{self._root}/v1", api_key="", client=client)
        self._provider = replace(
            self._provider,
            model_id=f"ollama:{name}",
            key=os.environ.get("OLLAMA_API_KEY", "").strip(),
            key_name="OLLAMA_API_KEY",
            if_unknown=f"Fetch it with `ollama pull {name}`.",
            if_unreachable="Start it with `ollama serve`, or set OLLAMA_HOST.",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(OllamaModel, self._name, client=self._given["client"]), ()

    @property
    def context_window(self) -> int | None:
        """What the server has allotted, which is not the model's maximum. None until it has loaded the model."""
        import httpx2

        try:
            loaded = self._http().get(f"{self._root}/api/ps", timeout=5).json()["models"]
            windows = {model["name"]: int(model["context_length"]) for model in loaded}
        except (httpx2.HTTPError, httpx2.InvalidURL):
            return None
        except (LookupError, TypeError, ValueError):
            return _DEFAULT_WINDOW
        return windows.get(self._name) or windows.get(f"{self._name}:latest")

    @cached_property
    def media_types(self) -> Collection[str]:  # type: ignore[override]
        """Asked of the server, which may drop the images for a model without vision. It takes no PDF or GIF."""
        import httpx2

        try:
            shown = self._http().post(f"{self._root}/api/show", json={"model": self._name}, timeout=5).json()
            return _IMAGES if "vision" in shown["capabilities"] else ()
        except (httpx2.HTTPError, httpx2.InvalidURL, LookupError, TypeError, ValueError):
            return _IMAGES  # The request itself will say what is wrong.

    def complete(self, request: Request) -> Reply:
        tokens = estimate_tokens(request.system + request.prompt)
        if tokens > _SMALLEST_WINDOW and (window := self.context_window) and tokens > window:
            return Reply("", TOO_LONG)
        return super().complete(request)

    def _was_truncated(self, request: Request, reply: Reply) -> bool:
        """Dense text, such as digits, passes the estimate; the count that the server reports gives it away."""
        if reply.input_tokens < _SMALLEST_WINDOW // 2:
            return False
        window = self.context_window or _DEFAULT_WINDOW
        # Ordinary prose that is half a window long by chance is not taken for a cut.
        could_overflow = bool(request.attachments) or _most_tokens(request.system + request.prompt) > window
        at_a_cut = any(abs(reply.input_tokens - cut) <= _SLACK for cut in (window, window // 2))
        return (could_overflow and at_a_cut) or super()._was_truncated(request, reply)


def _most_tokens(text: str) -> float:
    """A generous count: a token for every three Latin letters, and one for every other byte but a space."""
    data = text.encode(errors="replace").replace(b" ", b"")
    others = len(data.translate(None, string.ascii_letters.encode()))
    return others + (len(data) - others) / 3


def _root_url(host: str) -> str:
    """OLLAMA_HOST may be a URL, a host, a port after a colon, or both."""
    if "://" in host:
        return host.removesuffix("/v1")
    if ":" not in host.rpartition("]")[2]:
        host += f":{_PORT}"
    return f"http://{'127.0.0.1' if host.startswith(':') else ''}{host}"

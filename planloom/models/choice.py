"""Which models an Engine uses, from its settings and the credentials present. Nothing is imported or contacted."""

import difflib
import os
from collections.abc import Callable
from dataclasses import dataclass

from planloom.errors import SettingsError
from planloom.models.local import HOW_TO_CONFIGURE, LocalModel
from planloom.models.protocol import Model
from planloom.models.providers import anthropic, chat
from planloom.models.providers.anthropic import AnthropicModel
from planloom.models.providers.chat import ChatModel
from planloom.models.providers.ollama import OllamaModel

_PROVIDERS: dict[str, Callable[[str], Model]] = {
    "anthropic": AnthropicModel,
    "openai": ChatModel,
    "ollama": OllamaModel,
    "local": LocalModel,
}
_FORMS = 'Write "anthropic:ID", "openai:ID", "ollama:ID" or "local", or pass a Model.'


@dataclass(frozen=True)
class Models:
    """`fell_back` says that `fast` is the embedded model only because there is no provider."""

    fast: Model
    fell_back: bool
    # Embeds text for search, whatever `fast` is.
    encoder: LocalModel
    _planner: Model | None
    _owned: tuple[AnthropicModel | ChatModel, ...]

    @property
    def configured(self) -> bool:
        return self._planner is not None

    @property
    def fast_is_embedded(self) -> bool:
        """Then it only classifies, in this process and at no cost: it can't route, explore or gain from prefetch."""
        return isinstance(self.fast, LocalModel)

    def planner(self) -> Model:
        if self._planner is None:
            raise SettingsError(f"Planning needs a language model, and none is configured. {HOW_TO_CONFIGURE}")
        return self._planner

    def close(self) -> None:
        """Close the models that were made here. Those that the caller passed in are the caller's."""
        for model in self._owned:
            model.close()


def choose_models(model: str | Model | None, fast_model: str | Model | None, encoder: str | None = None) -> Models:
    """The arguments are the settings of the same names.

    Search uses `encoder`, and so does a bare "local". With no `encoder`, search uses the one that an embedded fast
    model names, as in "local:FOLDER", and otherwise the default.
    """
    local = LocalModel(encoder)
    main = _resolve("model", model or _from_credentials(), local)
    fast = _resolve("fast_model", fast_model, local) or _default_fast_model(main)
    made = [each for each in (main, fast) if each is not model and each is not fast_model]
    return Models(
        fast=fast or local,
        encoder=fast if not encoder and isinstance(fast, LocalModel) else local,
        fell_back=fast is None,
        _planner=None if isinstance(main, LocalModel) else main,
        _owned=tuple(each for each in made if isinstance(each, AnthropicModel | ChatModel)),
    )


def _default_fast_model(main: Model | None) -> Model | None:
    if isinstance(main, AnthropicModel):
        return anthropic.default_fast_model(main)
    # A subclass may change how requests are made, which a new model would lose.
    return chat.default_fast_model(main) if type(main) is ChatModel else main


def _from_credentials() -> str | None:
    if anthropic.has_credentials():
        return f"anthropic:{anthropic.PLANNER}"
    # What another server calls its models can't be guessed.
    if os.environ.get("OPENAI_API_KEY") and not os.environ.get("OPENAI_BASE_URL"):
        return f"openai:{chat.PLANNER}"
    return None


def _resolve(setting: str, spec: str | Model | None, local: LocalModel) -> Model | None:
    if isinstance(spec, str):
        return _from_text(setting, spec.strip(), local) if spec else None
    if spec is None or isinstance(spec, Model):
        return spec
    fix = "Wrap a function as FunctionModel(fn)." if callable(spec) else _FORMS
    raise SettingsError(f"{setting} is a {type(spec).__name__}, which lacks a Model's `id` and `complete`. {fix}")


def _from_text(setting: str, spec: str, local: LocalModel) -> Model:
    provider, _, name = spec.partition(":")
    if provider in _PROVIDERS and name.strip():
        return _PROVIDERS[provider](name.strip())
    if provider == "local":
        return local
    raise SettingsError(f'{setting} is "{spec}", which names no provider and model.{_guess(spec)} {_FORMS}')


def _guess(spec: str) -> str:
    head, _, name = spec.partition(":" if ":" in spec else "/")
    if nearest := difflib.get_close_matches(head.lower(), _PROVIDERS, n=1, cutoff=0.7):
        meant = "local" if nearest == ["local"] and not name else f"{nearest[0]}:{name or 'ID'}"
    elif spec.startswith(("claude-", "gpt-")):
        meant = f"{'anthropic' if spec.startswith('claude-') else 'openai'}:{spec}"
    else:
        return ""
    return f' Did you mean "{meant}"?'

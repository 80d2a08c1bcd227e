"""A small sentence encoder on ONNX Runtime: text in, unit vector out.

A text's vector depends on that text alone. A quantized model scales its activations by the whole batch, padding
included, so each text is run by itself, on one thread, and the cores are used by running several at once.
"""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from planloom import background
from planloom.errors import ModelError, redact
from planloom.extras import needs_extra

Vectors = NDArray[np.float32]

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = ("tokenizer.json",)
_PART_TOKENS = 254
_MOST_THREADS = 8


def is_installed() -> bool:
    return all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers")))


class Encoder:
    """Loads a model from a folder or, by its id, from the Hugging Face hub, which is only asked the first time."""

    def __init__(self, source: str | Path) -> None:
        if not is_installed():
            raise ModelError(
                f"{needs_extra('The embedded model', 'local')} "
                "Or configure a hosted model, for example by setting ANTHROPIC_API_KEY."
            )
        # Some builds of ONNX Runtime report usage to their vendor, from the moment that they are imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        import tokenizers

        find = _find_in_folder if isinstance(source, Path) else _find_on_hub
        tokenizer, weights = find(source, _TOKENIZER), find(source, _WEIGHTS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
            self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            outputs = [each.name for each in self._session.get_outputs()]
            self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
            self._special_tokens = self._tokenizer.encode("", padding=None, truncation=None).ids
            self._dimensions = len(self._encode_part([]))
        except Exception as error:  # Neither library has a base class for its errors.
            raise ModelError(
                f'The embedded model "{source}" could not be loaded: {error} '
                f"It must be a sentence encoder; if it is one, delete {weights} and fetch it again."
            ) from error

    def encode(self, texts: Sequence[str]) -> Vectors:
        """A unit vector for each text. A long text is encoded in parts, which count by their length."""
        if len(texts) <= 1:
            vectors = [self._encode_text(text) for text in texts]
        else:
            with background.ThreadPool(min(os.cpu_count() or 1, _MOST_THREADS), "encoder") as pool:
                vectors = list(pool.map(self._encode_text, texts))
        return np.array(vectors, dtype=np.float32).reshape(len(texts), self._dimensions)

    def _encode_text(self, text: str) -> Vectors:
        text = text.encode(errors="replace").decode()  # The tokenizer refuses lone surrogates.
        ids = self._tokenizer.encode(
            text, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        ).ids
        parts = [ids[start : start + _PART_TOKENS] for start in range(0, len(ids) or 1, _PART_TOKENS)]
        return unit(np.sum([self._encode_part(part) * (len(part) or 1) for part in parts], axis=0))

    def _encode_part(self, part: Sequence[int]) -> Vectors:
        ids = np.array([[*self._special_tokens[:-1], *part, *self._special_tokens[-1:]]], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run([self._output], {name: known[name] for name in self._inputs})[0][0]
        return unit(output.mean(axis=0) if output.ndim == 2 else output)


def unit(vector: Vectors) -> Vectors:
    return vector / np.float32(np.linalg.norm(vector) or 1)


def _find_in_folder(folder: str | Path, names: Sequence[str]) -> str:
    for name in names:
        if Path(folder, name).is_file():
            return str(Path(folder, name))
    raise ModelError(
        f"The folder {folder} has no {' or '.join(names)}. "
        "The embedded model is a sentence encoder in ONNX format, with its tokenizer.json."
    )


def _find_on_hub(hub_id: str | Path, names: Sequence[str]) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        for name in names:
            if isinstance(cached := try_to_load_from_cache(str(hub_id), name), str):
                return cached
        for name in names:
            with _quiet_hub(), suppress(RemoteEntryNotFoundError):
                return hf_hub_download(str(hub_id), name)
        reason = f"it has no {' or '.join(names)}"
    except Exception as error:  # The hub's errors share no base class with those of its HTTP client.
        reason = redact(str(error).strip().partition("\n")[0]).rstrip(".")
    raise ModelError(
        f'The embedded model "{hub_id}" could not be downloaded: {reason}. Check the name and the network, '
        "or copy the model to a folder and set encoder to that folder."
    )


@contextmanager
def _quiet_hub() -> Iterator[None]:
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with disable_progress_bars():
            yield
    finally:
        logger.setLevel(level)

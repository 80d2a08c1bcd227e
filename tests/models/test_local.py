import csv
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from planloom.errors import ModelError
from planloom.models import LocalModel, Request, cache_id
from planloom.models.encoder import Encoder
from planloom.models.local import DEFAULT_ENCODER
from tests.support.programs import unavailable

pytestmark = pytest.mark.slow

TOPICS = dict.fromkeys(["billing", "shipping", "login_problem"])


@pytest.fixture(scope="module", autouse=True)
def hub():
    if not all(map(find_spec, ["huggingface_hub", "onnxruntime", "tokenizers"])):
        unavailable('the "local" extra is not installed')
    import huggingface_hub

    return huggingface_hub


@pytest.fixture(scope="module")
def model(embedded_model):
    return LocalModel()


def classify(model, texts, categories=TOPICS, examples=None, allow_multiple=False):
    return model.classify(texts, categories, instructions="", examples=examples, allow_multiple=allow_multiple)


def test_texts_get_the_nearest_label_as_the_caller_spelt_it(model):
    texts = ["My invoice is wrong", "The parcel is late", "I can't sign in"]
    assert classify(model, texts) == list(TOPICS)
    assert classify(model, []) == []


def test_descriptions_or_examples_give_meaning_to_bare_codes(model):
    texts = ["The parcel is late", "My invoice is wrong"]
    assert classify(model, texts, {"A": "invoices and charges", "B": "parcel delivery"}) == ["B", "A"]
    examples = {
        "A": ["The bill has a mistake", "I was overcharged"],
        "B": ["My package never came", "Delivery is slow"],
    }
    assert classify(model, texts, {"A": None, "B": None}, examples) == ["B", "A"]


def test_several_labels_are_given_only_to_a_text_about_several_things(model):
    texts = ["My invoice is wrong. Also I can't sign in.", "I can't sign in"]
    assert classify(model, texts, allow_multiple=True) == [["billing", "login_problem"], ["login_problem"]]


def test_the_end_of_a_long_text_counts(model):
    assert classify(model, ["My invoice is wrong. " * 120 + "I can't sign in. " * 400]) == ["login_problem"]


def test_a_vector_is_the_same_to_the_bit_alone_and_in_any_company(model):
    encoder = Encoder(DEFAULT_ENCODER)
    texts = ["Where is my card?", "", "卡在哪里", f"{chr(0xD800)}{chr(0)} [SEP]", "very long " * 400]
    together = encoder.encode(texts)
    assert (together**2).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert [encoder.encode([text])[0].tobytes() for text in texts] == [vector.tobytes() for vector in together]


def test_once_downloaded_it_works_offline_and_prints_nothing(model):
    program = """
from planloom.models import LocalModel
print(*LocalModel().classify(["dog"], {"pet": None, "tax": None}, instructions="", examples=None, allow_multiple=False))
"""
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, "-c", program], env=offline, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("pet\n", "")


def test_a_folder_serves_as_the_model_and_new_weights_are_a_new_model(model, tmp_path, hub):
    with pytest.raises(ModelError, match=r"has no tokenizer\.json"):
        classify(LocalModel(tmp_path), ["text"])
    (tmp_path / "tokenizer.json").symlink_to(hub.try_to_load_from_cache(DEFAULT_ENCODER, "tokenizer.json"))
    (tmp_path / "model.onnx").write_text("not weights")
    before = cache_id(LocalModel(tmp_path))
    with pytest.raises(ModelError, match="could not be loaded"):
        classify(LocalModel(tmp_path), ["text"])
    weights = Path(hub.try_to_load_from_cache(DEFAULT_ENCODER, "onnx/model_quantized.onnx"))
    (tmp_path / "model.onnx").write_bytes(weights.read_bytes())
    assert classify(LocalModel(str(tmp_path)), ["I can't sign in"]) == ["login_problem"]
    assert cache_id(LocalModel(tmp_path)) != before


def test_a_missing_extra_comes_with_its_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match=r"planloom\[local\].*pip install .*onnxruntime"):
        classify(LocalModel(), ["text"])


def test_anything_but_classifying_says_how_to_get_a_language_model():
    with pytest.raises(ModelError, match=r"only classifies.* to summarize\. Set ANTHROPIC_API_KEY"):
        LocalModel().complete(Request("summarize", "", "text"))


def test_most_of_a_sample_of_banking77_is_right_from_label_names(model, public_data):
    with (public_data / "banking77" / "test.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[::10]
    labels = classify(model, [row["text"] for row in rows], dict.fromkeys(row["category"] for row in rows))
    assert sum(label == row["category"] for label, row in zip(labels, rows, strict=True)) / len(rows) > 0.55

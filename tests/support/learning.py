"""Rows whose labels can be learned, a model that knows them, and an encoder that needs no download."""

import json
import random
import re
import zlib

import numpy as np

from planloom import FunctionModel
from planloom.models import LocalModel, encoder

WORDS = {
    "billing": ["invoice", "refund", "charge", "receipt", "payment"],
    "bug": ["crash", "error", "freeze", "broken", "failure"],
    "sales": ["quote", "discount", "trial", "upgrade", "demo"],
}
FILLER = ["please", "today", "again", "our", "team", "hello", "about", "this", "week", "thanks", "soon", "help"]
_ROW = re.compile(r'<input(?: id="(\d+)")?>\n(.*?)\n</input>', re.DOTALL)


def messages(count, seed=0):
    """Distinct, and each with two words of its label."""
    chance, found = random.Random(seed), {}
    while len(found) < count:
        found[" ".join([*chance.sample(WORDS[chance.choice([*WORDS])], 2), *chance.sample(FILLER, 4)])] = None
    return list(found)


def topics(text):
    return [label for label, words in WORDS.items() if set(words) & set(text.split())]


def topic(text):
    return topics(text)[0]


def noise(text):
    """Between 0 and 1, and nothing to do with the meaning."""
    return random.Random(text).random()


class Teacher:
    """`asked` has every row that it was sent. Where `label` gives None, its reply is unusable."""

    def __init__(self, label=topic):
        self.label, self.asked, self.model = label, [], FunctionModel(self._reply, id="teacher")

    def _reply(self, request):
        answers = []
        for id, text in _ROW.findall(request.prompt):
            label = self.label(text)
            self.asked.append(text)
            answers.append({"labels" if isinstance(label, list) else "label": label} | ({"id": int(id)} if id else {}))
        return json.dumps({"answers": answers} if "id" in answers[0] else answers[0])


class WordEncoder:
    def encode(self, texts):
        vectors = np.zeros((len(texts), 256), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            vector[[zlib.crc32(word.encode()) % 256 for word in text.split()]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def use_word_encoder(monkeypatch):
    monkeypatch.setattr(encoder, "is_installed", lambda: True)
    monkeypatch.setattr(LocalModel, "encoder", lambda self: WordEncoder())


def plan(rows, more="min_agreement=0.95, rows_per_request=50", then="print(json.dumps(labels))"):
    return f'import json\nlabels = primitives_classify("Which team?", {rows!r}, {[*WORDS]}, {more})\n{then}'

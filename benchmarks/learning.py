"""`min_agreement` on Banking77: how many rows the model is asked about, and how often the guarantee is missed.

    python -m benchmarks.learning FOLDER [--trials 200] [--vectors FILE.npy]

FOLDER holds `train.csv` and `test.csv`, with the columns `text` and `category`. Banking77 was made and labelled by
PolyAI (Casanueva et al. 2020) and is under CC BY 4.0. No model is called: a function answers with the data's own
labels, or in the trials with labels made from them. Every figure comes from a plan's run. The embedded encoder encodes
each message once, for all the runs. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import json
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import numpy as np

from benchmarks.measure import Report
from planloom import Engine, FunctionModel
from planloom.models.encoder import Encoder
from planloom.models.local import DEFAULT_ENCODER

PLAN = """
labels = primitives_classify(
    "What does this bank customer want?",
    param("texts", type=list),
    param("labels", type=list),
    rows_per_request=50,
    min_agreement=param("min_agreement", type=float),
)
store_table_artifact("labels", "Intents", [{"label": label} for label in labels])
"""
ROW = re.compile(r'<input(?: id="(\d+)")?>\n(.*?)\n</input>', re.DOTALL)
TOPICS = ["card", "transfer", "top_up", "other"]
AGREEMENT, TRIAL_ROWS = 0.95, 2000


def topic(intent):
    return next((each for each in TOPICS if each in intent), "other")


def noisy(chance, intents):
    """Four topics, with 1 to 10% of the labels drawn again at random."""
    share = chance.uniform(0.01, 0.1)
    return [chance.choice(TOPICS) if chance.random() < share else topic(each) for each in intents]


def skewed(chance, intents):
    """One label has nearly every row. The other has two intents, and 1 to 6% of the rows at random."""
    rare, share = chance.sample(sorted(set(intents)), 2), chance.uniform(0.01, 0.06)
    return ["rare" if each in rare or chance.random() < share else "usual" for each in intents]


def unlearnable(chance, intents):
    """Nothing to do with the text. In half of the trials, always giving one label would fall just short."""
    share = chance.choice([0.5, chance.uniform(0.055, 0.09)])
    return ["heads" if chance.random() < share else "tails" for _ in intents]


class Bench:
    def __init__(self, workspace):
        self._truth = {}
        self.engine = Engine(workspace, model=FunctionModel(self._reply), max_model_calls=None)

    def _reply(self, request):
        rows = ROW.findall(request.prompt)
        answers = [{"id": int(id), "label": self._truth[text]} for id, text in rows if id]
        return json.dumps({"answers": answers} if answers else {"label": self._truth[rows[0][1]]})

    def run(self, texts, labels, min_agreement=AGREEMENT):
        """The share of the rows that were asked about, and the share of the result that agrees with `labels`."""
        self._truth = dict(zip(texts, labels, strict=True))
        params = {"texts": texts, "labels": sorted(set(labels)), "min_agreement": min_agreement}
        run = self.engine.run(PLAN, params=params, cache=False).raise_for_status()
        given = [row["label"] for row in run.artifacts["labels"].rows()]
        agreed = sum(one == other for one, other in zip(given, labels, strict=True))
        return run.calls[0].learning.asked / len(texts), agreed / len(texts)


def read(folder):
    for name in ("train.csv", "test.csv"):
        with (folder / name).open(encoding="utf-8", newline="") as file:
            yield from ((row["text"], row["category"]) for row in csv.DictReader(file))


def encoded(texts, path):
    if path and path.exists():
        return np.load(path)
    vectors = Encoder(DEFAULT_ENCODER).encode(texts)
    if path:
        np.save(path, vectors)
    return vectors


def trials(bench, rows, count, report):
    kinds, missed = (noisy, skewed, unlearnable), 0
    for first, kind in enumerate(kinds[:count]):
        results = []
        for chance in map(random.Random, range(first, count, len(kinds))):
            texts, intents = map(list, zip(*chance.sample(rows, TRIAL_ROWS), strict=True))
            results.append(bench.run(texts, kind(chance, intents)))
        asked, agreed = zip(*results, strict=True)
        short, learned = sum(each < AGREEMENT for each in agreed), sum(each < 1 for each in asked)
        detail = f"{learned} learned; {mean(asked):.0%} asked; lowest agreement {min(agreed):.1%}"
        report.note(f"{kind.__name__} labels: missed", f"{short} of {len(results)}", detail)
        missed += short
    report.at_most("the guarantee is missed in", 100 * missed / count, 5, f"{missed} of {count}", "%")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=200, help="in all: the three kinds of labels take turns")
    parser.add_argument("--vectors", type=Path, help="keeps the encoder's vectors for the next time")
    options = parser.parse_args()
    rows, report = list(read(options.folder)), Report()
    texts, intents = map(list, zip(*rows, strict=True))
    vectors = dict(zip(texts, encoded(texts, options.vectors), strict=True))
    remembered = patch.object(Encoder, "encode", lambda self, texts: np.array([vectors[text] for text in texts]))
    with tempfile.TemporaryDirectory() as workspace, remembered, (bench := Bench(workspace)).engine:
        asked, agreed = bench.run(texts, intents)
        report.at_most(f"{len(rows):,} rows at 0.95: asked", 100 * asked, 35, f"{agreed:.1%} agree", "%")
        asked, agreed = bench.run(texts, intents, 0.98)
        report.note("at 0.98", f"{asked:.1%}", f"{agreed:.1%} agree")
        if options.trials:
            trials(bench, rows, options.trials, report)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())

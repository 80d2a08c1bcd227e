"""A model's accuracy on a seeded sample of Banking77, with rows packed and with one in each request.

    python benchmarks/packing.py FOLDER RESULT.json [--rows-per-request 50 1]

FOLDER holds `test.csv`, with the columns `text` and `category`. Banking77 was made and labelled by PolyAI (Casanueva
et al. 2020) and is under CC BY 4.0. The model is Anthropic's, at ANTHROPIC_BASE_URL if that is set. The exit status is
1 if packing loses more than two points.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import anthropic

from planloom import AnthropicModel, Engine
from planloom.models.providers.anthropic import SMALL

PLAN = """
labels = primitives_classify(
    "What does this bank customer want?",
    param("texts", type=list),
    param("intents", type=list),
    on_error="none",
    rows_per_request=param("rows_per_request", 1),
)
store_table_artifact("labels", "Predicted intents", [{"label": label} for label in labels])
"""
SEED, MOST_POINTS_LOST, HOUR = 2026, 2, 3600


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path, help="written again as each size of pack ends")
    parser.add_argument("--rows-per-request", type=int, nargs="+", default=[50, 1])
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--model", default=SMALL)
    options = parser.parse_args()

    with (options.folder / "test.csv").open(encoding="utf-8", newline="") as file:
        messages = list(csv.DictReader(file))
    sample = random.Random(SEED).sample(messages, options.sample)
    params = {"texts": [row["text"] for row in sample], "intents": sorted({row["category"] for row in messages})}
    model = AnthropicModel(options.model, client=anthropic.Anthropic(timeout=HOUR))
    settings = {"fast_model": model, "concurrency": options.sample, "wall_seconds": 4 * HOUR}
    results = {}
    with tempfile.TemporaryDirectory() as workspace, Engine(workspace, **settings) as engine:
        for size in options.rows_per_request:
            run = engine.run(PLAN, params={**params, "rows_per_request": size}, cache=False).raise_for_status()
            labels, usage = [row["label"] for row in run.artifacts["labels"].rows()], run.usage
            right = sum(label == row["category"] for label, row in zip(labels, sample, strict=True))
            results[size] = {"right": right, "usage": asdict(usage), "warnings": run.warnings, "labels": labels}
            options.results.write_text(json.dumps(results, indent=1), encoding="utf-8")
            spent = f"{usage.model_calls} requests and {usage.input_tokens + usage.output_tokens:,} tokens"
            print(f"{size} a request: {right} of {len(sample)} right ({right / len(sample):.1%}), {spent}", flush=True)
    single = results.pop(1, None)
    lost = [100 * (single["right"] - packed["right"]) / len(sample) for packed in results.values() if single]
    return any(points > MOST_POINTS_LOST for points in lost)


if __name__ == "__main__":
    sys.exit(main())

"""The embedded classifier's accuracy on Banking77, through a plan's `primitives_classify`.

    python benchmarks/banking77.py FOLDER

FOLDER holds `test.csv` and `examples.csv` (the first five training rows of each intent), both with the columns
`text` and `category`. Banking77 was made and labelled by PolyAI (Casanueva et al. 2020) and is under CC BY 4.0.
The exit status is 1 if a target is missed.
"""

import argparse
import csv
import sys
import tempfile
import time
from pathlib import Path

from planloom import Engine

PLAN = """
messages = get_table_artifact("messages")
examples = {}
for row in get_table_artifact("examples"):
    examples.setdefault(row["category"], []).append(row["text"])
labels = primitives_classify(
    "What does this bank customer want?",
    [row["text"] for row in messages],
    sorted(examples),
    examples=examples if param("with_examples", False) else None,
)
store_table_artifact("labels", "Predicted intents", [{"label": label} for label in labels])
"""
TRIALS = [("label names", False, 0.60), ("five examples a label", True, 0.76)]


def read(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    messages, missed = read(folder / "test.csv"), False
    with tempfile.TemporaryDirectory() as workspace, Engine(workspace, fast_model="local") as engine:
        engine.artifacts.put("messages", [{"text": row["text"]} for row in messages])
        engine.artifacts.put("examples", read(folder / "examples.csv"))
        for name, with_examples, target in TRIALS:
            start = time.perf_counter()
            run = engine.run(PLAN, params={"with_examples": with_examples}, cache=False)
            seconds = time.perf_counter() - start
            run.raise_for_status()
            pairs = zip(run.artifacts["labels"].rows(), messages, strict=True)
            accuracy = sum(got["label"] == row["category"] for got, row in pairs) / len(messages)
            print(f"{name}: {accuracy:.1%} of {len(messages):,} (target {target:.0%}), in {seconds:.1f} s")
            missed |= accuracy < target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

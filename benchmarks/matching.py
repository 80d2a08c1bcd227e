"""`primitives_match` on Abt-Buy, and on long made-up lists.

    python benchmarks/matching.py shortlists FOLDER
    python benchmarks/matching.py accuracy FOLDER --results RESULT.json
    python benchmarks/matching.py memory

FOLDER holds `abt.csv`, `buy.csv` and `gt.csv`, separated by bars. Abt-Buy is from the Database Group Leipzig (Köpcke,
Thor and Rahm 2010). Only `accuracy` asks a model: Anthropic's, at ANTHROPIC_BASE_URL if that is set. The exit status is
1 if a target is missed.
"""

import argparse
import csv
import json
import random
import resource
import string
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import anthropic

from planloom import AnthropicModel, Engine, FunctionModel, tool
from planloom.models.providers.anthropic import SMALL

PLAN = """
inputs, candidates = lists()
matches = primitives_match("Is it the same product, down to the model number?", inputs, candidates, on_error="none")
store_table_artifact("matches", "Matches", [{"match": match} for match in matches])
"""
SEED, HOUR, LEAST_SHORTLISTED, MOST_GB = 2026, 3600, 0.98, 4


def matched(inputs, candidates, model, **settings):
    @tool
    def lists() -> list:
        """The inputs and the candidates."""
        return [inputs, candidates]

    settings |= {"fast_model": model, "tools": [lists], "wall_seconds": 4 * HOUR, "max_model_calls": 2 * len(inputs)}
    with tempfile.TemporaryDirectory() as workspace, Engine(workspace, **settings) as engine:
        run = engine.run(PLAN).raise_for_status()
        return [row["match"] for row in run.artifacts["matches"].rows()], run


def abt_buy(folder):
    """Both shops' rows, without their ids, and for each of Abt's the index of Buy's."""

    def read(name):
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file, delimiter="|"))

    abt, buy, pairs = read("abt"), read("buy"), {row["D1"]: row["D2"] for row in read("gt")}
    indexes = {row.pop("id"): index for index, row in enumerate(buy)}
    return abt, buy, [indexes[pairs[row.pop("id")]] for row in abt]


def oracle(inputs, candidates, truth):
    """A model that picks the true match whenever it is shown it."""

    def line(row):
        return row if isinstance(row, str) else json.dumps(row, ensure_ascii=False)

    wanted = {line(row): line(candidates[index]) for row, index in zip(inputs, truth, strict=True)}

    def answer(request):
        _, item, _, _, *numbered, _ = request.prompt.splitlines()
        shown = {text: int(number) for number, text in (each.split(". ", 1) for each in numbered)}
        return json.dumps({"match": shown.get(wanted[item.removeprefix("Item: ")])})

    return FunctionModel(answer, id="oracle")


def shortlisted(inputs, candidates, truth):
    matches, _ = matched(inputs, candidates, oracle(inputs, candidates, truth))
    return sum(match is not None for match in matches) / len(inputs)


def shortlists(options):
    abt, buy, truth = abt_buy(options.folder)
    shapes = {"names": [[row["name"] for row in rows] for rows in (abt, buy)], "whole rows": (abt, buy)}
    shares = []
    for shape, (inputs, candidates) in shapes.items():
        with patch("planloom.models.encoder.is_installed", lambda: False):
            by_spelling = shortlisted(inputs, candidates, truth)
        with_meaning = shortlisted(inputs, candidates, truth)
        print(f"{shape}: {by_spelling:.1%} shortlisted by spelling, {with_meaning:.1%} with meaning", flush=True)
        shares += [by_spelling, with_meaning]
    return min(shares) < LEAST_SHORTLISTED


def accuracy(options):
    abt, buy, truth = abt_buy(options.folder)
    sample = random.Random(SEED).sample(range(len(abt)), options.sample)
    model = AnthropicModel(options.model, client=anthropic.Anthropic(timeout=HOUR))
    matches, run = matched([abt[row] for row in sample], buy, model, concurrency=options.sample)
    right, unmatched = (
        sum(match == truth[row] for row, match in zip(sample, matches, strict=True)),
        matches.count(None),
    )
    if options.results:
        results = {"right": right, "usage": asdict(run.usage), "warnings": run.warnings, "matches": matches}
        options.results.write_text(json.dumps(results, indent=1), encoding="utf-8")
    spent = f"{run.usage.model_calls} requests and {run.usage.input_tokens + run.usage.output_tokens:,} tokens"
    print(f"{right} of {len(sample)} right, {unmatched} unmatched and {len(sample) - right - unmatched} wrong: {spent}")


def made_up(count):
    """Products, and the same ones shuffled, each with a typing mistake and a word left out."""
    rng = random.Random(SEED)
    syllables = [first + second for first in "bcdfghklmnprstvz" for second in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(5_000)]
    frequencies = [1 / rank for rank in range(1, len(words) + 1)]
    drawn = iter(rng.choices(words, frequencies, k=16 * count))
    candidates, inputs = [], []
    for _ in range(count):
        name = [*(next(drawn) for _ in range(4)), "".join(rng.choices(string.ascii_uppercase + string.digits, k=6))]
        about = [next(drawn) for _ in range(12)]
        candidates.append({"name": " ".join(name), "description": " ".join(about)})
        del name[rng.randrange(4)]
        text = " ".join(name)
        at = rng.randrange(len(text))
        inputs.append({"name": text[:at] + text[at + 1 :], "description": " ".join(rng.sample(about, 6))})
    truth = rng.sample(range(count), count)
    return [inputs[index] for index in truth], candidates, truth


def memory(options):
    inputs, candidates, truth = made_up(options.rows)
    started = time.process_time()
    share = shortlisted(inputs, candidates, truth)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    print(
        f"{options.rows:,} against {options.rows:,} rows: a peak of {peak:.2f} GB in the host, "
        f"{time.process_time() - started:.0f} CPU seconds, {share:.2%} shortlisted"
    )
    return peak > MOST_GB


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    of = {work: commands.add_parser(work.__name__) for work in (shortlists, accuracy, memory)}
    for work, command in of.items():
        command.set_defaults(work=work)
    of[shortlists].add_argument("folder", type=Path)
    of[accuracy].add_argument("folder", type=Path)
    of[accuracy].add_argument("--results", type=Path)
    of[accuracy].add_argument("--sample", type=int, default=100)
    of[accuracy].add_argument("--model", default=SMALL)
    of[memory].add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    return options.work(options)


if __name__ == "__main__":
    sys.exit(main())

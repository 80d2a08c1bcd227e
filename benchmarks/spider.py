"""Asks the configured model questions drawn by a fixed seed from a rebuilt subset of Spider, and scores them.

    python benchmarks/spider.py FOLDER [--tuning] [--part 1/4]

FOLDER holds `DB_ID.sqlite` files and `questions.jsonl`, whose lines have `id`, `db_id`, `question`, `gold_sql`,
`ordered` and `gold_rows`. Spider was written and labelled by Yale students (Yu et al. 2018), under CC BY-SA 4.0.

An answer is right if some of the columns of one of the tables that it made are exactly the gold rows, in order where
the gold is ordered. Column names don't count. `--tuning` draws other questions, which share no gold query with those.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import product
from pathlib import Path

from planloom import Engine

SEED, SCORED, FOR_TUNING = 7, 60, 12


def drawn(folder, tuning):
    cases = [json.loads(line) for line in (folder / "questions.jsonl").read_text().splitlines()]
    random.Random(SEED).shuffle(cases)
    seen = {case["gold_sql"] for case in cases[:SCORED]}
    return [case for case in cases if case["gold_sql"] not in seen][:FOR_TUNING] if tuning else cases[:SCORED]


def cell(value):
    """Numbers are compared to two decimal places, whether they are stored as numbers or as text."""
    try:
        return f"{Decimal(str(value)):.2f}"
    except ArithmeticError:
        return str(value)


def holds(rows, case):
    gold = [tuple(map(cell, row)) for row in case["gold_rows"]]
    columns = list(zip(*(map(cell, row.values()) for row in rows), strict=True))
    matching = [[each for each in columns if Counter(each) == Counter(wanted)] for wanted in zip(*gold, strict=True)]
    arrange = list if case["ordered"] else Counter
    return any(arrange(zip(*chosen, strict=True)) == arrange(gold) for chosen in product(*matching))


def attempt(folder, case):
    sources, plans = {case["db_id"]: folder / f"{case['db_id']}.sqlite"}, []
    with tempfile.TemporaryDirectory() as workspace, Engine(workspace, sources=sources) as engine:
        answer = engine.ask(case["question"], on_event=lambda e: e.type == "plan_written" and plans.append(e.data))
        tables = [artifact.rows() for artifact in answer.artifacts.values() if artifact.kind == "table"]
    is_right = answer.status == "answered" and any(holds(rows, case) for rows in tables)
    first_ran = bool(answer.runs) and not plans[0]["problems"] and answer.runs[0].status == "succeeded"
    result = {"id": case["id"], "right": is_right, "first_plan_ran": first_ran, "warnings": answer.warnings}
    if not is_right:
        result |= {**case, "status": answer.status, "text": answer.text, "got": [rows[:12] for rows in tables]}
    print(json.dumps(result, default=str) + "\n", end="", flush=True)
    return is_right, first_ran


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--part", default="1/1", help="only this share of the questions")
    options = parser.parse_args()
    part, parts = map(int, options.part.split("/"))
    cases = sorted(drawn(options.folder, options.tuning), key=lambda case: case["db_id"])
    cases = cases[(part - 1) * len(cases) // parts : part * len(cases) // parts]
    with ThreadPoolExecutor(20) as pool:
        right, first_ran = zip(*pool.map(lambda case: attempt(options.folder, case), cases), strict=True)
    print(f"{sum(right)} of {len(cases)} right; {sum(first_ran)} first plans ran without repair")


if __name__ == "__main__":
    main()

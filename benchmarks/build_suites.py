"""Builds suites for `planloom eval` from Spider, Banking77 and SNIPS.

    python benchmarks/build_suites.py DATA OUTPUT [--sample N]

docs/evals.md gives the layout of DATA, and each set's origin and licence. Each set that is there becomes a
folder of OUTPUT that stands alone, with its suite, plan, sources and credit.
"""

import argparse
import csv
import json
import random
import shutil
import sys
from collections import defaultdict
from pathlib import Path

PLANS = Path(__file__).parent / "plans"
SEED = 7
CREDITS = {
    "spider": "Spider: written and labelled by Yale students (Yu et al. 2018), taoyds/spider. CC BY-SA 4.0.",
    "banking77": "Banking77: PolyAI (Casanueva et al. 2020), PolyAI-LDN/task-specific-datasets. CC BY 4.0.",
    "snips": "SNIPS: crowdsourced by Snips (Coucke et al. 2018), sonos/nlu-benchmark. CC0.",
}


def read_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def spider_cases(folder):
    for row in read_lines(folder / "questions.jsonl"):
        yield {
            "id": f"spider-{row['id']}",
            "question": row["question"],
            "sources": {row["db_id"]: f"{row['db_id']}.sqlite"},
            "expect": {"rows": row["gold_rows"], "ordered": row["ordered"]},
        }


def banking77_cases(folder):
    with (folder / "test.csv").open(encoding="utf-8-sig", newline="") as file:
        for number, row in enumerate(csv.DictReader(file), 1):
            yield {
                "id": f"banking77-{number}",
                "plan": "plans/intent.py",
                "params": {"text": row["text"]},
                "sources": {"examples": "examples.csv"},
                "expect": {"artifact": "intent", "rows": [{"intent": row["category"]}]},
            }


def snips_cases(folder):
    """A case is offered every slot of its intent, so that the schema doesn't give away which ones it has."""
    requests = read_lines(folder / "validate.jsonl")
    slots = defaultdict(set)
    for request in requests:
        slots[request["intent"]].update(request["slots"])
    for number, request in enumerate(requests, 1):
        intent = request["intent"]
        rows = [{"slot": slot, "value": value.strip()} for slot, values in request["slots"].items() for value in values]
        yield {
            "id": f"snips-{number}",
            "plan": "plans/slots.py",
            "params": {"text": request["text"], "intent": intent, "slots": sorted(slots[intent])},
            "expect": {"artifact": "slots", "rows": rows, "ordered": False},
        }


CASES = {"spider": spider_cases, "banking77": banking77_cases, "snips": snips_cases}


def drawn(cases, sample):
    """In their own order. A larger sample holds every case of a smaller one."""
    positions = random.Random(SEED).sample(range(len(cases)), len(cases))
    return [cases[position] for position in sorted(positions[:sample])]


def write_suite(cases, data, output):
    output.mkdir(parents=True, exist_ok=True)
    for source in {path for case in cases for path in case.get("sources", {}).values()}:
        shutil.copyfile(data / source, output / source)
    for plan in {case["plan"] for case in cases if "plan" in case}:
        (output / plan).parent.mkdir(exist_ok=True)
        shutil.copyfile(PLANS / Path(plan).name, output / plan)
    if (data / "LICENSE").is_file():
        shutil.copyfile(data / "LICENSE", output / "LICENSE")
    (output / "CREDIT").write_text(f"{CREDITS[data.name]}\nReshaped as a suite for Planloom.\n", encoding="utf-8")
    (output / "suite.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--sample", type=int, metavar="N", help="keep N cases of each set, drawn by a fixed seed")
    arguments = parser.parse_args()
    if arguments.sample is not None and arguments.sample < 1:
        parser.error("--sample is at least 1.")
    if arguments.data.resolve() == arguments.output.resolve():
        parser.error("OUTPUT is the data folder. Give it a folder of its own.")
    if not any((arguments.data / name).is_dir() for name in CASES):
        parser.error(f"{arguments.data} has none of the folders {', '.join(CASES)}. See docs/evals.md.")
    for name, cases_in in CASES.items():
        data, output = arguments.data / name, arguments.output / name
        if not data.is_dir():
            print(f"{name}: skipped, as there is no {data}")
            continue
        try:
            cases = drawn(list(cases_in(data)), arguments.sample)
            write_suite(cases, data, output)
        except (OSError, ValueError, KeyError) as error:
            fault = f"a row has no field {error}" if isinstance(error, KeyError) else error
            sys.exit(f"The suite for {data} can't be built: {fault}. See docs/evals.md for the layout.")
        print(f"{name}: {len(cases):,} cases in {output / 'suite.jsonl'}")


if __name__ == "__main__":
    main()

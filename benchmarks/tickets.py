"""The ticket benchmark: plans against in-context tool calling, on synthetic data.

    python -m benchmarks.tickets suite FOLDER          writes the suite, at 10 and 50 tickets
    python -m benchmarks.tickets report RESULT.json... [--plot FILE.svg]

A result is the output of `planloom eval FOLDER/suite.jsonl --strategy plan|react --json`. The report sums them up, and
runs each of their plans again at 1,000 and 10,000 tickets. There no model is called: the planner's replies are scripted
and the primitives are answered from the ground truth. Tokens are then counted as four characters each.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks.ticket_suite import varied, write_suite
from planloom import Engine, FunctionModel, evaluate
from planloom.errors import nearest
from planloom.evals.tickets import WORDINGS

SEED, SMALL, LARGE = 2026, [10, 50], [1000, 10_000]
NAMES = {"plan": "plans", "react": "tool calling"}
CATEGORY_OF = {complaint: category for category, wordings in WORDINGS.items() for _, complaint in wordings}
COMPLAINT = re.compile("|".join(map(re.escape, CATEGORY_OF)))


def scripted(plan):
    replies = iter([f"<plan>\n{plan}\n</plan>", "<answer>These are the five.</answer>"])

    def reply(request):
        if request.purpose == "classify":
            labels = request.schema["properties"]["label"]["enum"]
            return json.dumps({"label": nearest(CATEGORY_OF[COMPLAINT.search(request.prompt)[0]], labels, cutoff=0.3)})
        return next(replies) if request.purpose == "plan" else json.dumps({"route": "plan"})

    return FunctionModel(reply)


def at_scale(plan, suite):
    with tempfile.TemporaryDirectory() as folder, Engine(folder, model=scripted(plan), max_model_calls=None) as engine:
        return evaluate(suite, engine=engine).to_dict()["cases"][0]


def tokens(case):
    return case["usage"]["input_tokens"] + case["usage"]["output_tokens"]


def least_to_read(size):
    """The baseline must read every open ticket at least once. This is their text alone."""
    tickets = varied(size, seed=SEED).ranking()
    return sum(len(t.subject) + len(t.body) + sum(len(body) for _, body in t.comments) for t in tickets) // 4


def report(paths, plot):
    cases = defaultdict(list)
    for result in (json.loads(path.read_text()) for path in paths):
        for case in result["cases"]:
            cases[result["strategy"], int(case["id"].removeprefix("tickets-"))].append(case)
    plans = [case["plan"] for size in SMALL for case in cases["plan", size] if case["plan"]]
    for size in LARGE:
        with tempfile.TemporaryDirectory() as folder:
            suite = write_suite(Path(folder), [size], seed=SEED)
            cases["plan", size] = [at_scale(plan, suite) for plan in plans]

    points = []
    print(
        "| strategy | tickets | right | different answers | peak context | total tokens | seconds |\n"
        + "|---" * 7
        + "|"
    )
    for (strategy, size), group in sorted(cases.items()):
        right, answers = sum(case["passed"] for case in group), {json.dumps(case["answer"]) for case in group}
        peak, total = max(case["peak_context"] for case in group), mean(map(tokens, group))
        seconds = mean(case["seconds"] for case in group)
        cells = [NAMES[strategy], f"{size:,}", f"{right} of {len(group)}", len(answers), f"{peak:,}", f"{total:,.0f}"]
        print("|", " | ".join(map(str, cells)), f"| {seconds:.1f} |")
        points += [point(NAMES[strategy], size, total, peak / 4)]
    for size in LARGE:
        print(f"| tool calling | {size:,} | not run | | | at least {least_to_read(size):,} | |")
    floor = [point("tool calling, lower bound", size, *[least_to_read(size)] * 2) for size in SMALL + LARGE]
    if plot:
        draw([row for rows in points + floor for row in rows], plot)


def point(strategy, size, total, peak):
    measures = {"All requests, primitives included": total, "The strong model's longest request": peak}
    return [{"strategy": strategy, "tickets": size, "measure": m, "tokens": float(n)} for m, n in measures.items()]


def draw(rows, path):
    log = {"type": "quantitative", "scale": {"type": "log"}, "axis": {"grid": False}}
    encoding = {"x": {"field": "tickets", **log}, "y": {"field": "tokens", **log}}
    encoding |= {"color": {"field": "strategy", "title": None}, "column": {"field": "measure", "title": None}}
    spec = {"mark": {"type": "line", "point": True}, "width": 280, "height": 220, "encoding": encoding}
    source = f"store_chart_artifact('tokens', 'Tokens for one question', {spec!r}, {rows!r})"
    with tempfile.TemporaryDirectory() as folder, Engine(folder) as engine:
        engine.run(source).raise_for_status().artifacts["tokens"].export(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["suite", "report"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if options.command == "suite":
        print(write_suite(options.paths[0], SMALL, seed=SEED))
    else:
        report(options.paths, options.plot)

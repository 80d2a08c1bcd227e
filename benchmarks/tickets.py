"""The ticket benchmark: plans against in-context tool calling, on synthetic data.

    python -m benchmarks.tickets ask plan|react SIZE RESULT.json
    python -m benchmarks.tickets report [RESULT.json...] [--plot FILE.svg]

`ask` puts the question to Anthropic's models, at ANTHROPIC_BASE_URL if that is set. `report` sums up such results, and
those of `planloom eval --json`. It also runs plans/tickets.py at each size, with single rows, packed, and packed
and learned. There no model is called: the planner's replies are scripted, the primitives are answered from the ground
truth, and a token is four characters. The exit status is 1 if a packed ticket takes over 80 tokens, or if the learned
plan takes more than reading every ticket once.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import anthropic

from benchmarks.ticket_suite import varied, write_suite
from planloom import AnthropicModel, Engine, FunctionModel, evaluate
from planloom.evals.tickets import WORDINGS
from planloom.models.providers.anthropic import PLANNER, SMALL

SEED, SIZES = 2026, [10, 50, 200, 1000, 10_000]
NAMES = {"plan": "plans", "react": "tool calling"}
PLAN = (Path(__file__).parent / "plans/tickets.py").read_text(encoding="utf-8")
SINGLE, PACKED, LEARNED = "plans, single rows", "plans, packed", "plans, packed and learned"
ARGUMENTS = {SINGLE: "", PACKED: ", rows_per_request=50", LEARNED: ", rows_per_request=50, min_agreement=0.95"}
MOST_TOKENS_A_TICKET = 80
CATEGORY_OF = {complaint: category for category, wordings in WORDINGS.items() for _, complaint in wordings}
COMPLAINT = re.compile("|".join(map(re.escape, CATEGORY_OF)))
PACKED_ROW = re.compile(r'<input id="(\d+)">(.*?)</input>', re.DOTALL)
HOUR = 3600


def trial(size, strategy, **settings):
    with tempfile.TemporaryDirectory() as folder, Engine(folder, **settings) as engine:
        suite = write_suite(Path(folder, "suite"), [size], seed=SEED)
        return evaluate(suite, engine=engine, strategy=strategy).to_dict()


def ask(strategy, size, path, max_model_calls):
    client = anthropic.Anthropic(timeout=HOUR)
    models = {"model": AnthropicModel(PLANNER, client=client), "fast_model": AnthropicModel(SMALL, client=client)}
    result = trial(size, strategy, **models, max_model_calls=max_model_calls, wall_seconds=4 * HOUR)
    path.write_text(json.dumps(result, indent=1), encoding="utf-8")
    print_table({(NAMES[strategy], size, "model"): result["cases"]})


def scripted(plan):
    replies = iter([f"<plan>\n{plan}\n</plan>", "<answer>These are the five.</answer>"])

    def truth(text):
        return {"label": CATEGORY_OF[COMPLAINT.search(text)[0]]}

    def reply(request):
        if request.purpose != "classify":
            return next(replies) if request.purpose == "plan" else json.dumps({"route": "plan"})
        answers = [{"id": int(id), **truth(text)} for id, text in PACKED_ROW.findall(request.prompt)]
        return json.dumps({"answers": answers} if answers else truth(request.prompt))

    return FunctionModel(reply)


def from_ground_truth(name, size):
    plan = PLAN.replace("texts, categories)", f"texts, categories{ARGUMENTS[name]})")
    return trial(size, "plan", model=scripted(plan), max_model_calls=None)["cases"]


def tokens(cases):
    return mean(case["usage"]["input_tokens"] + case["usage"]["output_tokens"] for case in cases)


def peak(cases):
    return max(case["peak_context"] for case in cases)


def least_to_read(size):
    """The open tickets' text alone, which is the least that the baseline takes if it reads them all."""
    tickets = varied(size, seed=SEED).ranking()
    return sum(len(t.subject) + len(t.body) + sum(len(body) for _, body in t.comments) for t in tickets) // 4


def print_table(groups):
    print("| strategy | tickets | answered by | right | requests | longest request, characters | total tokens | cost |")
    print("|---" * 8 + "|")
    for (name, size, by), cases in groups.items():
        right = f"{sum(case['passed'] for case in cases)} of {len(cases)}"
        requests, costs = mean(case["usage"]["model_calls"] for case in cases), [c["usage"]["cost"] for c in cases]
        cost = "" if None in costs else f"${mean(costs):.3f}"
        figures = f"{requests:,.0f} | {peak(cases):,} | {tokens(cases):,.0f} | {cost}"
        print(f"| {name} | {size:,} | {by} | {right} | {figures} |")


def report(paths, plot):
    groups = defaultdict(list)
    for result in (json.loads(path.read_text(encoding="utf-8")) for path in paths):
        for case in result["cases"]:
            groups[NAMES[result["strategy"]], int(case["id"].removeprefix("tickets-")), "model"].append(case)
    groups |= {(name, size, "ground truth"): from_ground_truth(name, size) for name in ARGUMENTS for size in SIZES}
    print_table(groups)
    floor, most = {size: least_to_read(size) for size in SIZES}, SIZES[-1]
    each = tokens(groups[PACKED, most, "ground truth"]) / most
    print(f"\nThe tickets' text alone, by size: {floor}")
    print(f"Packed: {each:.1f} tokens for each of {most:,} tickets. The target is {MOST_TOKENS_A_TICKET}.")
    learned = tokens(groups[LEARNED, most, "ground truth"])
    print(f"Packed and learned: {learned:,.0f} tokens in all. The target is below {floor[most]:,}.")
    if plot:
        drawn = [(name, size, cases) for (name, size, _), cases in groups.items() if name != NAMES["plan"]]
        rows = [row for name, size, cases in drawn for row in point(name, size, tokens(cases), peak(cases) / 4)]
        draw(rows + [row for size, n in floor.items() for row in point("reading every ticket once", size, n, n)], plot)
    return each > MOST_TOKENS_A_TICKET or learned >= floor[most]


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
    commands = parser.add_subparsers(required=True)
    asking, reporting = commands.add_parser("ask"), commands.add_parser("report")
    asking.add_argument("strategy", choices=NAMES)
    asking.add_argument("size", type=int)
    asking.add_argument("path", type=Path)
    asking.add_argument("--max-model-calls", type=int, default=100)
    asking.set_defaults(command=ask)
    reporting.add_argument("paths", nargs="*", type=Path)
    reporting.add_argument("--plot", type=Path)
    reporting.set_defaults(command=report)
    options = vars(parser.parse_args())
    sys.exit(options.pop("command")(**options))

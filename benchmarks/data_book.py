"""Asks each question of a file in a fresh thread, with one folder as the only source, and records what it took.

    python benchmarks/data_book.py FOLDER questions.jsonl results.json

Each line of the file has a `question` and its `answer`. The results hold each answer beside the expected one, for a
person to judge, with its plans, its warnings and the size of every request. The models are Anthropic's, at
ANTHROPIC_BASE_URL if that is set. It uses only the calls of release 0.1.0, so that two releases can be compared.
"""

import argparse
import json
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import anthropic

from planloom import AnthropicModel, Engine, PlanloomError

PURPOSES = ("plan", "explore", "route")


class Measured:
    """A model that notes the size of each request under the question that the request quotes."""

    def __init__(self, model, requests):
        self.id, self.context_window = model.id, model.context_window
        self._model, self._requests = model, requests

    def complete(self, request):
        reply = self._model.complete(request)
        quoted = [question for question in self._requests if question in request.prompt]
        if quoted and request.purpose in PURPOSES:
            sizes = {"purpose": request.purpose, "system": len(request.system), "prompt": len(request.prompt)}
            self._requests[max(quoted, key=len)].append(sizes)
        return reply


def ask(engine, case, requests):
    result = {"question": case["question"], "expected": case.get("answer")}
    try:
        answer = engine.ask(case["question"])
    except PlanloomError as error:
        result |= {"status": "error", "answer": str(error), "plans": [], "warnings": []}
    else:
        plans = [
            {"source": run.plan.source, "status": run.status, "output": run.output, "error": str(run.error or "")}
            for run in answer.runs
        ]
        result |= {"status": answer.status, "answer": answer.text, "plans": plans, "warnings": answer.warnings}
    return result | {"input": input_of(requests), "requests": requests}


def input_of(requests):
    sizes = {name: [r["system"] + r["prompt"] for r in requests if r["purpose"] == name] for name in PURPOSES}
    return {name: {"requests": len(each), "characters": sum(each)} for name, each in sizes.items()}


def summary(results):
    return {
        "questions": len(results),
        "answered": sum(result["status"] == "answered" for result in results),
        "median_warnings": statistics.median(len(result["warnings"]) for result in results),
        "input": input_of([request for result in results for request in result["requests"]]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("results", type=Path, help="written again as each question ends")
    parser.add_argument("--only", type=int, nargs="+", metavar="N", help="these questions, counted from 1")
    parser.add_argument("--at-once", type=int, default=13)
    parser.add_argument("--model", default="claude-sonnet-5-6")
    parser.add_argument("--fast-model", default="claude-haiku-5-5")
    parser.add_argument("--no-router", action="store_true", help="send every question straight to the planner")
    parser.add_argument("--timeout", type=float, default=3600, help="seconds to wait for each reply")
    options = parser.parse_args()

    lines = options.questions.read_text(encoding="utf-8").splitlines()
    cases = dict(enumerate((json.loads(line) for line in lines if line.strip()), 1))
    cases = {number: cases[number] for number in options.only or cases}
    requests = {case["question"]: [] for case in cases.values()}
    client = anthropic.Anthropic(timeout=options.timeout)
    model, fast = (Measured(AnthropicModel(n, client=client), requests) for n in (options.model, options.fast_model))
    settings = {"model": model, "fast_model": fast, "router": not options.no_router}
    results = []
    with (
        tempfile.TemporaryDirectory() as workspace,
        Engine(workspace, sources={"data": options.folder.resolve()}, **settings) as engine,
        ThreadPoolExecutor(options.at_once) as pool,
    ):
        asked = {pool.submit(ask, engine, case, requests[case["question"]]): n for n, case in cases.items()}
        for done in as_completed(asked):
            results.append({"number": asked[done], **done.result()})
            results.sort(key=lambda result: result["number"])
            report = {"summary": summary(results), "results": results}
            options.results.write_text(json.dumps(report, indent=1, ensure_ascii=False), encoding="utf-8")
            print(f"{asked[done]}: {done.result()['status']}", flush=True)
    print(json.dumps(summary(results), indent=1))


if __name__ == "__main__":
    main()

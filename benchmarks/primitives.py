"""The primitives at scale, through `Engine.run`, beside the bare SDK in a pool of threads.

    python -m benchmarks.primitives [CASE...]

The provider is the loopback stand-in, in a process of its own. "The ideal" is its latency times the rounds of
requests that the concurrency allows. The case `aiohttp` runs only when named, and needs `anthropic[aiohttp]`.
"""

import asyncio
import gc
import itertools
import json
import math
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import anthropic
import httpx2

from benchmarks.measure import Report, timed
from planloom import Engine
from planloom.models import AnthropicModel, FunctionModel
from planloom.models.pending import PendingRequest
from planloom.models.providers.anthropic import SMALL

SERVER = Path(__file__).parents[1] / "tests/support/messages_server.py"
# A spawned process would inherit this one's peak memory.
FRESH = multiprocessing.get_context("forkserver")
CONCURRENCY = 32
LATENCY = 0.25
LABELS = ["billing", "shipping", "other"]
SCHEMA = {
    "type": "object",
    "properties": {"label": {"type": "string", "enum": LABELS}},
    "required": ["label"],
    "additionalProperties": False,
}
TEXT = "Ticket {} of {}: the parcel came a week late, and I was charged twice for it."
BATCH = f"print(len(primitives_classify('What is it about?', texts, {LABELS})))"
LOOP = """
for text in texts:
    gist = primitives_summarize('Give the gist.', text)
    primitives_classify('What is it about?', [{second}], {labels})
"""


class StandIn:
    def __init__(self, url):
        self.url = url

    def count(self, name):
        return httpx2.get(f"{self.url}/stats", trust_env=False).json().get(name, 0)

    def client(self, **options):
        return anthropic.Anthropic(base_url=self.url, api_key="dummy", **options)

    def model(self):
        return AnthropicModel(SMALL, client=self.client())


@contextmanager
def serving(**options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    with subprocess.Popen([sys.executable, SERVER, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield StandIn(process.stdout.readline().strip())
        finally:
            process.terminate()


@contextmanager
def warm_engine(model, folder=None):
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Engine(folder or scratch, fast_model=model, concurrency=CONCURRENCY, max_model_calls=10**6)) as engine,
    ):
        run(engine, 2, "warming")
        yield engine


def run(engine, rows, name="timing", code=BATCH):
    engine.run(f"texts = [{TEXT!r}.format(n, {name!r}) for n in range({rows})]\n{code}").raise_for_status()


def request(text):
    return {
        "model": SMALL,
        "max_tokens": 1000,
        "system": f"What is it about? Choose one of {LABELS}.",
        "messages": [{"role": "user", "content": text}],
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }


def bare(client, rows, calls_a_row=1):
    """The script that one would write by hand. Gives how many rows it lost."""

    def is_lost(number):
        try:
            for _ in range(calls_a_row):
                json.loads(client.messages.create(**request(TEXT.format(number, "bare"))).content[-1].text)
        except anthropic.APIStatusError:
            return True
        return False

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        return sum(pool.map(is_lost, range(rows)))


def beside_bare(server, rows, calls_a_row=1):
    with server.client() as client:
        bare(client, 2)
        started = time.perf_counter()
        lost = bare(client, rows, calls_a_row)
        return f"bare SDK {time.perf_counter() - started:.2f} s" + (f", losing {lost} rows" if lost else "")


def ideal(calls, at_once=CONCURRENCY):
    return math.ceil(calls / at_once) * LATENCY


def cpu_ms_a_row(work, rows):
    """Of this process, with all of its threads."""
    started = time.process_time()
    work()
    return (time.process_time() - started) / rows * 1000


def batch(report, rows=960):
    with serving(latency=LATENCY) as server, warm_engine(server.model()) as engine:
        took = timed(lambda: run(engine, rows))
        detail = f"{rows} rows: {took:.2f} s, ideal {ideal(rows):.2f} s, {beside_bare(server, rows)}"
    report.at_most("a batch at 250 ms a call, against the ideal", took / ideal(rows), 1.1, detail)


def per_row(report, case, second, rows=1000):
    with serving(latency=LATENCY) as server, warm_engine(server.model()) as engine:
        before = server.count("requests")
        took = timed(lambda: run(engine, rows, code=LOOP.format(second=second, labels=LABELS)))
        sent, needed = server.count("requests") - before, 2 * rows
        detail = f"{took:.2f} s, ideal {ideal(needed):.2f} s, {beside_bare(server, rows, 2)}"
    report.at_most(f"the per-row loop, {rows:,} rows, {case}, against the ideal", took / ideal(needed), 1.2, detail)
    in_order = needed * LATENCY
    report.at_least("its speed, against in order", in_order / took, 25, f"{in_order:.0f} s, by arithmetic")
    report.at_most("its waste", (sent - needed) / needed * 100, 1, f"{sent:,} requests for {needed:,} calls", "%")


def loop(report):
    per_row(report, "two independent calls", "text")


def chain(report):
    per_row(report, "two chained calls", "gist")


def cpu(report, rows=1000, rounds=3):
    with serving(latency=0.02) as server, warm_engine(server.model()) as engine, server.client() as client:
        bare(client, 2)
        costs = [
            (
                cpu_ms_a_row(lambda turn=turn: run(engine, rows, f"round {turn}"), rows),
                cpu_ms_a_row(lambda: bare(client, rows), rows),
            )
            for turn in range(rounds)
        ]
    ours, theirs = map(statistics.median, zip(*costs, strict=True))
    detail = f"{ours:.2f} ms against {theirs:.2f} ms, in the host process; median of {rounds} x {rows:,} rows"
    report.at_most("CPU for each row, against the bare SDK", ours / theirs, 1.25, detail)


def packed(report, rows=2000, size=50, rounds=3):
    def cost(name, code):
        """Seconds, and CPU ms a row."""
        started = time.perf_counter()
        cpu = cpu_ms_a_row(lambda: run(engine, rows, name, code), rows)
        return time.perf_counter() - started, cpu

    in_packs = BATCH.replace("]))", f"], rows_per_request={size}))")
    with serving(latency=0.05) as server, warm_engine(server.model()) as engine:
        costs = [(*cost(f"single {turn}", BATCH), *cost(f"packed {turn}", in_packs)) for turn in range(rounds)]
    single, single_cpu, took, cpu = map(statistics.median, zip(*costs, strict=True))
    detail = f"{took:.2f} s against {single:.2f} s, at 50 ms a call; median of {rounds}"
    report.at_least(f"{rows:,} rows, {size} a request, speed against one a request", single / took, 8, detail)
    report.at_most("its CPU for each row", cpu, 0.5, f"against {single_cpu:.2f} ms, in the host process", " ms")


def aiohttp(report, rows=1000):
    async def gather(url):
        slots, transport = asyncio.Semaphore(CONCURRENCY), anthropic.DefaultAioHttpClient()

        async def ask(number):
            async with slots:
                json.loads((await client.messages.create(**request(TEXT.format(number, "bare")))).content[-1].text)

        async with anthropic.AsyncAnthropic(base_url=url, api_key="dummy", http_client=transport) as client:
            await ask(0)
            started = time.process_time()
            await asyncio.gather(*map(ask, range(rows)))
            return (time.process_time() - started) / rows * 1000

    with serving(latency=0.02) as server, warm_engine(server.model()) as engine:
        theirs = asyncio.run(gather(server.url))
        ours = cpu_ms_a_row(lambda: run(engine, rows), rows)
    detail = f"{ours:.2f} ms against {theirs:.2f} ms"
    report.note("CPU for each row, against the bare SDK over aiohttp", f"{ours / theirs:.2f}x", detail)


def again(report, rows=5000):
    with serving() as server, warm_engine(server.model()) as engine:
        run(engine, rows)
        before = server.count("requests")
        took = statistics.median(timed(lambda: run(engine, rows)) for _ in range(3))
        report.at_most("the same batch again, requests", server.count("requests") - before, 0, f"{rows:,} rows", "")
    report.at_least("its rows a second", rows / took, 20_000, f"{took:.3f} s for the whole run; median of 3", "")


def run_in(folder, server, rows):
    with warm_engine(server.model(), folder) as engine:
        run(engine, rows)


def killed(report, rows=640):
    with serving(latency=0.1) as server, tempfile.TemporaryDirectory() as folder:
        victim = FRESH.Process(target=run_in, args=(folder, server, rows))
        victim.start()
        while victim.is_alive() and server.count("answered") < rows // 2:
            time.sleep(0.01)
        victim.kill()
        victim.join()
        detail = f"SIGKILL after {server.count('answered')} of {rows} answers"
        run_in(folder, server, rows)
        report.at_most("killed half way, rows paid twice", server.count("answered_again"), CONCURRENCY, detail, "")


def under_limit(report, case, target, rows=320, **faults):
    limit = CONCURRENCY // 4
    with serving(latency=LATENCY, limit=limit, **faults) as server, warm_engine(server.model()) as engine:
        took, best = timed(lambda: run(engine, rows)), ideal(rows, limit)
        met = f"{server.count('rate_limited')} 429s and {server.count('overloaded')} 529s"
        detail = f"all {rows} rows, through {met}: {took:.2f} s, ideal {best:.2f} s, {beside_bare(server, rows)}"
    report.at_most(f"{case}, against the ideal", took / best, target, detail)


def limited(report):
    under_limit(report, "429 above a quarter of our concurrency", 1.3)


def overloaded(report):
    under_limit(report, "the same, with one request in twenty overloaded", 1.5, fail_every=20)


def footprint(rows):
    """A batch's time, the bytes that it adds to the peak memory of a new process, and its requests half way."""
    asked, held = itertools.count(), []

    def answer(request):
        if next(asked) == rows // 2:
            held.append(sum(type(each) is PendingRequest for each in gc.get_objects()))
        return LABELS[0]

    with warm_engine(FunctionModel(answer, id="instant")) as engine:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        took = timed(lambda: run(engine, rows))
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return took, growth * (1 if sys.platform == "darwin" else 1024), held[0]


def large(report, few=10_000, many=100_000):
    with ProcessPoolExecutor(1, FRESH, max_tasks_per_child=1) as pool:
        (short, small, held_of_few), (long, big, held) = pool.map(footprint, [few, many])
    detail = f"{long:.1f} s against {short:.1f} s, with an instant FunctionModel in place of the server"
    report.at_most(f"{many:,} rows, time a row against {few:,}", long / many / (short / few), 1.2, detail)
    report.note("its requests in memory, half way", f"{held:,}", f"against {held_of_few:,} with {few:,} rows")
    detail = f"the peak grows {big / 1e6:.0f} MB against {small / 1e6:.0f} MB, with the inputs and the answers"
    report.note("its memory for each further row", f"{(big - small) / (many - few):,.0f} bytes", detail)


USUAL = [batch, loop, chain, cpu, packed, again, killed, limited, overloaded, large]
CASES = {case.__name__: case for case in [*USUAL, aiohttp]}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - CASES.keys():
        sys.exit(f"There is no case {min(unknown)}. Choose from: {', '.join(CASES)}.")
    report = Report()
    for case in [CASES[name] for name in sys.argv[1:]] or USUAL:
        case(report)
    report.note("load average, last minute", f"{os.getloadavg()[0]:.1f}")
    sys.exit(bool(report.missed))

"""What the benchmarks share: interleaved timing, and a report of ratios beside their targets."""

import os
import platform
import statistics
import time

# A benchmark never reaches a real provider, or depends on the settings of whoever runs it.
for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "OLLAMA_", "PLANLOOM_"))]:
    del os.environ[name]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(rounds, **works):
    """Each work's median seconds. They take turns, so that a busy moment slows them all alike."""
    times = [[timed(work) for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, map(statistics.median, zip(*times, strict=True)), strict=True))


class Report:
    """Prints a Markdown table, a row at a time."""

    def __init__(self):
        self.missed = 0
        print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}\n")
        print("| case | measured | target | from |\n|---|---|---|---|")

    def at_most(self, case, value, target, detail, unit="x"):
        self._row(case, f"{_figure(value)}{unit}", f"at most {target:,g}{unit}", value <= target, detail)

    def at_least(self, case, value, target, detail, unit="x"):
        self._row(case, f"{_figure(value)}{unit}", f"at least {target:,g}{unit}", value >= target, detail)

    def note(self, case, measured, detail=""):
        self._row(case, measured, "", True, detail)

    def _row(self, case, measured, target, is_met, detail):
        self.missed += not is_met
        print(f"| {case} | {measured}{'' if is_met else ' **missed**'} | {target} | {detail} |", flush=True)


def _figure(value):
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.2f}"

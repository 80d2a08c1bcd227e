"""Compares the sandbox with CPython. For a longer run: python -m tests.sandbox.differential.compare --generated 2000"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from planloom.sandbox import Program, Sandbox
from tests.sandbox.differential.generate import generate

HERE = Path(__file__).parent


def corpus():
    """Blank lines separate a file's programs. Its first block goes before each of the others."""
    files = [path.read_text("utf-8").strip().split("\n\n") for path in sorted((HERE / "corpus").glob("*.txt"))]
    return [f"{prelude}\n{program}\n" for prelude, *programs in files for program in programs]


def in_cpython(programs):
    command = [sys.executable, "-P", str(HERE / "cpython.py")]
    environment = os.environ | {"PYTHONHASHSEED": "0", "TZ": "UTC", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        command, input=json.dumps(programs).encode(), env=environment, capture_output=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


class Observer:
    """A Host that notes each call's argument, and how much had been printed before it."""

    def __init__(self):
        self.printed, self.effects = "", []

    def call(self, call):
        self.effects.append([len(self.printed), repr(call.args[0])])
        return call.args[0]

    def output(self, text):
        self.printed += text

    def poll(self):
        pass


def differences(sandbox, programs, expectations):
    """A description of each program whose output, exception type or side effects are not CPython's."""
    found = []
    for program, expected in zip(programs, expectations, strict=True):
        host = Observer()
        fault = sandbox.run(Program(program, ("effect",)), host)
        actual = {"output": host.printed, "error": fault and fault.type, "effects": host.effects}
        if actual != expected:
            found.append(f"{program}\nCPython: {expected}\nsandbox: {actual}\n{fault.message if fault else ''}")
    return found


def main():
    parser = argparse.ArgumentParser(description="Compare the sandbox with CPython.")
    parser.add_argument("--generated", type=int, default=1000, help="how many programs to generate")
    generated = [generate(seed) for seed in range(parser.parse_args().generated)]
    for name, programs in (("corpus", corpus()), ("generated", generated)):
        expected = in_cpython(programs)
        found = differences(Sandbox(), programs, expected)
        raising = sum(outcome["error"] is not None for outcome in expected)
        summary = f"{name}: {len(programs) - len(found)} of {len(programs)} agree; {raising} end in an exception"
        print(*found, summary, sep="\n\n", flush=True)


if __name__ == "__main__":
    main()

import dataclasses
import textwrap
from datetime import UTC, datetime

import pytest

from planloom.sandbox import Failure, Limits, Program, Sandbox

LIMITS = {field.name for field in dataclasses.fields(Limits)}


class Recorder:
    """A Host that keeps all that it is told. `echo` returns its argument, and `fail` fails."""

    def __init__(self, **functions):
        self.functions = {"echo": lambda value=None: value, "fail": Failure, **functions}
        self.events, self.calls, self.polls, self.fault = [], [], 0, None

    def call(self, call):
        self.calls.append(call)
        self.events.append(("call", call.name))
        return self.functions[call.name](*call.args, **call.kwargs)

    def step(self, index):
        self.events.append(("step", index))

    def output(self, text):
        self.events.append(("output", text))

    def poll(self):
        self.polls += 1

    @property
    def printed(self):
        return "".join(text for kind, text in self.events if kind == "output")

    def run(self, sandbox, source, **options):
        source = textwrap.dedent(source).lstrip("\n")
        limits = Limits(**{name: options.pop(name) for name in LIMITS & options.keys()})
        steps = tuple(number for number, line in enumerate(source.split("\n"), 1) if line.startswith("# %%"))
        options = {"seed": 7, "now": datetime(2024, 2, 29, 23, 30, tzinfo=UTC), **options}
        self.fault = sandbox.run(
            Program(source, tuple(self.functions), step_lines=steps, limits=limits, **options), self
        )
        return self


@pytest.fixture
def recorder():
    return Recorder


@pytest.fixture
def run():
    """Runs a plan at the best level, and gives its Recorder."""
    return lambda source, **options: Recorder().run(Sandbox(), source, **options)


@pytest.fixture
def needs_kernel():
    if Sandbox().isolation != "kernel":
        pytest.skip(Sandbox().reason)


@pytest.fixture(params=["kernel", "process"])
def level(request):
    if request.param == "kernel":
        request.getfixturevalue("needs_kernel")
    return request.param


@pytest.fixture
def unguarded():
    """The setting `imports` that leaves the policy with nothing to refuse, so that what lies under it is tested."""
    return ("builtins", "ctypes", "fcntl", "os", "resource", "signal", "socket", "stat", "subprocess", "threading")

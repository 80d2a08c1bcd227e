"""What passes between the sandbox and the code that uses it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Protocol

from planloom.errors import with_setting

Isolation = Literal["kernel", "process"]

# The one keyword of a call whose real arguments could not be sent. Its value says why.
UNSENDABLE = "<unsendable>"

KB = 1024
MB = 1024 * KB
MAX_THREADS = 256

_LIMIT_MESSAGES = {
    "cpu_seconds": "The plan computed for more than {} seconds",
    "wall_seconds": "The run lasted more than {} seconds",
    "memory_mb": "The plan needed more than {} MB of memory",
    "max_output_mb": "The plan printed more than {} MB",
    "max_value_mb": "A value passed to or from the plan is larger than {} MB",
    "max_calls": "The plan made more than {} calls",
    "max_source_kb": "The plan's source is longer than {} KB",
}


@dataclass(frozen=True)
class Limits:
    """What one run may use. Each field is a setting of the same name."""

    cpu_seconds: float = 120
    wall_seconds: float = 3600
    memory_mb: float = 4096
    max_output_mb: float = 16
    max_value_mb: float = 1024
    max_calls: int = 1_000_000
    max_source_kb: float = 1024


def limit_message(limits: Limits, setting: str) -> str:
    """The error message for a plan that exceeded this limit."""
    amount = f"{getattr(limits, setting):,}".removesuffix(".0")
    return with_setting(f"{_LIMIT_MESSAGES[setting].format(amount)}.", setting)


@dataclass(frozen=True)
class Program:
    """A plan, and everything but the results of its calls that decides what it does."""

    source: str
    # Globals that forward their arguments to the host. "a.b" is the function `b` of a namespace `a`.
    functions: tuple[str, ...] = ()
    # Further names for functions or builtins, such as {"executor.print": "print"}.
    aliases: Mapping[str, str] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    step_lines: tuple[int, ...] = ()
    seed: int = 0
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    timezone: str = "UTC"
    limits: Limits = Limits()


@dataclass(frozen=True)
class CallRequest:
    """A plan's request to the host. Tables in the arguments are `values.Table`s."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]
    line: int | None = None
    step: int | None = None


@dataclass(frozen=True)
class Failure:
    """The result of a call that failed: the plan gets an exception of this type."""

    type: Literal["ToolError", "PrimitiveError"]
    message: str


@dataclass(frozen=True)
class Fault:
    """Why a run did not succeed."""

    type: str
    message: str
    line: int | None = None
    step: int | None = None
    traceback: str = ""
    # The position, among the run's calls, of the one whose `Failure` ended it.
    failed_call: int | None = None


class Host(Protocol):
    """Answers a run's calls, and receives its steps and output.

    Every method is called on the thread that called `Sandbox.run`. An exception from any of them kills the
    worker and propagates, so a plan can't catch it.
    """

    def call(self, call: CallRequest, /) -> Any:
        """The call's value, or a `Failure`."""

    def step(self, index: int, /) -> None:
        """The plan has reached this step."""

    def output(self, text: str, /) -> None:
        """The plan has printed this."""

    def poll(self) -> None:
        """Called at least ten times a second while the plan computes."""

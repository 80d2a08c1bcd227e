"""The progress display: a line for each step and, on a terminal, a live line for the current call."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from planloom.display.text import visible
from planloom.interfaces.cli.flags import Flags
from planloom.interfaces.cli.terminal import Terminal, counted, literal
from planloom.text import shorten

if TYPE_CHECKING:
    from planloom import Event, Run

_ACTIVITIES = {"route": "Reading the question", "explore": "Exploring the data", "plan": "Thinking"}
_SECONDS_BETWEEN_LOGGED_COUNTS = 5.0


class Watcher:
    """An `on_event` callback. Events may come from any thread."""

    def __init__(self, terminal: Terminal, flags: Flags) -> None:
        self._terminal, self._flags, self._err = terminal, flags, terminal.err
        self._lock = threading.Lock()
        self._spinner = Spinner("dots", Text(), style="cyan")  # A string would load the table of emoji.
        self._warned: set[str] = set()
        self._resumable: str | None = None
        self._run_id: str | None = None
        self._steps = self._reached = 0
        self._activity, self._count, self._since = "", (0, 0), 0.0
        self._logged = 0.0

    @contextmanager
    def watching(self, activity: str = "Starting") -> Iterator[None]:
        self._set_activity(activity)
        self._resumable = None
        live = Live(console=self._err, get_renderable=self._live_line, transient=True, redirect_stdout=False)
        try:
            if self._err.is_interactive:
                live.start()
            yield
        except KeyboardInterrupt:
            if self._resumable:
                self._terminal.note(f"Interrupted. To go on: {self._flags.command('resume', self._resumable)}")
            raise
        finally:
            live.stop()

    def __call__(self, event: "Event") -> None:
        with self._lock:
            # The first event is the question's, where there is one, and otherwise the run's.
            self._resumable = self._resumable or event.run_id
            self._show(event)

    def warn(self, message: str) -> None:
        """A warning comes as an event and again in the record, and is shown once."""
        if message not in self._warned:
            self._warned.add(message)
            self._terminal.warn(message)

    def _show(self, event: "Event") -> None:
        data = event.data
        match event.type:
            case "model_started":
                self._set_activity(_ACTIVITIES.get(data["purpose"], "Thinking"))
            case "plan_written" if data["problems"]:
                self._terminal.note(f"The plan has {counted(len(data['problems']), 'problem')}, so it is not run.")
            # A resumed run goes through its first steps again, from the journal.
            case "run_started" if event.run_id != self._run_id:
                self._run_id, self._steps, self._reached = event.run_id, len(data["steps"]), 0
                if data["goal"]:
                    self._err.say(data["goal"].partition("\n")[0], "bold")
                self._set_activity("Running")
            case "step_started" if data["number"] > self._reached:
                self._reached = data["number"]
                self._err.draw(Text.assemble((f"  {data['number']}/{self._steps} ", "cyan"), literal(event.step or "")))
                self._set_activity("Running")
            case "call_started":
                self._set_activity(data["name"])
            case "call_finished":
                self._set_activity("Running")
            case "progress":
                self._progress(data["name"], data["done"], data["total"])
            case "warning":
                self.warn(data["message"])
            case "run_finished" if data["status"] == "failed":
                self._err.say("  The plan failed.", "red")

    def _set_activity(self, activity: str) -> None:
        self._activity, self._count = activity, (0, 0)
        self._since = self._logged = time.monotonic()

    def _progress(self, name: str, done: int, total: int) -> None:
        self._activity, self._count = name, (done, total)
        if not self._err.is_interactive and time.monotonic() - self._logged >= _SECONDS_BETWEEN_LOGGED_COUNTS:
            self._logged = time.monotonic()
            self._terminal.note(f"      {name}: {done:,} of {total:,}")

    def _live_line(self) -> Table:
        done, total = self._count
        seconds = int(time.monotonic() - self._since)
        bar: list[RenderableType] = (
            [ProgressBar(total, done, width=24), Text(f"{done:,} of {total:,}")] if total else []
        )
        line = Table.grid(padding=(0, 1))
        clock = Text(f"{seconds} s" if seconds else "", "dim")
        line.add_row(" ", self._spinner, literal(shorten(self._activity, 40), "dim"), *bar, clock)
        return line


class RunWatcher(Watcher):
    """Also passes what the plan prints to standard output. `earlier` is what an earlier command has shown of it."""

    def __init__(self, terminal: Terminal, flags: Flags, earlier: str = "") -> None:
        super().__init__(terminal, flags)
        self._received = len(earlier)
        self._unfinished = ""

    def finish(self, run: "Run") -> None:
        """Write whatever the run printed that is not yet shown."""
        self._receive(run.output[self._received :])
        if self._unfinished:
            self._write(self._unfinished + "\n")
            self._unfinished = ""

    def _show(self, event: "Event") -> None:
        if event.type == "output":
            self._receive(event.data["text"])
        else:
            super()._show(event)

    def _receive(self, text: str) -> None:
        self._received += len(text)
        # Only whole lines, since the live line would erase the start of one.
        lines, end, self._unfinished = (self._unfinished + text).rpartition("\n")
        if end:
            self._write(lines + end)

    def _write(self, text: str) -> None:
        if self._terminal.out.is_terminal and self._err.is_interactive:
            # One screen: the console that owns the live line must move it down.
            self._err.out(visible(text), end="")
        elif not self._terminal.as_json:
            self._terminal.out.write(text)

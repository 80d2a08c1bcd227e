"""Standard output for results, standard error for the rest.

Text from data or a model passes through `literal`, so it is never taken as markup or as terminal escapes.
A broken pipe only silences its stream: the command continues, and its exit status is unaffected.
"""

import io
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.text import Text

from planloom.display.text import BEYOND_ASCII, visible
from planloom.interfaces.cli.program import runnable

_UNSAFE_IN_JSON = re.compile(f"[{BEYOND_ASCII}]")


def literal(text: str, style: str = "") -> Text:
    return Text(visible(text), style)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Stream(Console):
    """A Rich console with markup, emoji and automatic highlighting turned off."""

    def __init__(self, file: TextIO) -> None:
        if isinstance(file, io.TextIOWrapper):
            file.reconfigure(errors="backslashreplace")
        super().__init__(file=file, markup=False, emoji=False, highlight=False)

    def say(self, text: str = "", style: str = "") -> None:
        """Lines are left for the terminal to wrap, so that a command or an id can be copied whole."""
        self.print(literal(text, style), soft_wrap=True)

    def draw(self, drawing: RenderableType) -> None:
        self.print(drawing, soft_wrap=isinstance(drawing, Text))

    def prose(self, text: Text) -> None:
        """Wrapped between words on a terminal, and left as it is in a pipe."""
        self.print(text, soft_wrap=not self.is_terminal)

    def write(self, text: str) -> None:
        """Unstyled text of any size, with no line end added."""
        try:
            self.file.write(visible(text))
            self.file.flush()
        except BrokenPipeError:
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        self.quiet = True
        # Python flushes the stream again as it exits.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, self.file.fileno())
        os.close(nowhere)


class Terminal:
    """With `as_json`, `out` is silent and `emit` prints the one value; without it, the reverse."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._stdout = Stream(sys.stdout)
        self.out = Stream(io.StringIO()) if as_json else self._stdout
        self.out.quiet = as_json
        self.err = Stream(sys.stderr)

    @property
    def can_ask(self) -> bool:
        return not self.as_json and sys.stdin is not None and sys.stdin.isatty() and self.err.file.isatty()

    def emit(self, value: Any) -> None:
        if not self.as_json:
            return
        from planloom.values import to_json

        if isinstance(file := self._stdout.file, io.TextIOWrapper):
            file.reconfigure(encoding="utf-8")
        text = to_json(value, indent=2 if self._stdout.is_terminal else None)
        self._stdout.write(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")

    def note(self, message: str) -> None:
        self.err.say(runnable(message), "dim")

    def warn(self, message: str) -> None:
        self.err.prose(Text.assemble(("Warning: ", "bold yellow"), literal(runnable(message))))

    def error(self, message: str) -> None:
        self.err.draw(Text.assemble(("Error: ", "bold red"), literal(runnable(message))))

    def prompt(self, question: str) -> str | None:
        """A line from the person, or None at the end of their input."""
        self.err.print(literal(question, "bold"), end=" ", soft_wrap=True)
        if reply := sys.stdin.readline():
            return reply.strip()
        self.err.say()
        return None

    def choose(self, question: str, choices: Sequence[str]) -> str:
        """One of `choices`, by its first letters. The last changes nothing, and is what an empty reply means."""
        menu = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
        while reply := self.prompt(f"{question} {menu}:"):
            for choice in choices:
                if choice.startswith(reply.lower()):
                    return choice
        return choices[-1]

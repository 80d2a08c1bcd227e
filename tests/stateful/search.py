"""Plays sequences in a child process, so that one that hangs is a finding too, and shortens those that fail."""

import faulthandler
import itertools
import os
import signal
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from tests.stateful.model import Broken, Site
from tests.stateful.sequence import play
from tests.support.crashes import child

# A new workspace now and then keeps `gc` quick.
_SEQUENCES_IN_A_WORKSPACE = 500


@dataclass
class Report:
    seed: int
    moves: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    fault: str | None = None
    detail: str = ""

    def __str__(self):
        steps = "".join(f"\n  {number}. {step}" for number, step in enumerate(self.steps))
        return f"Seed {self.seed}: {self.fault or 'passed'}{steps}\n  {self.detail}".rstrip()


class Player:
    """`places` gives the settings of a new workspace. A step that takes longer than `patience` seconds has hung."""

    def __init__(self, places=dict, without=(), patience=120):
        self._places, self._without, self._patience = places, without, patience
        self._stack, self._left = ExitStack(), 0

    def play(self, seed, moves=None):
        if not self._left:
            self._begin()
        self._left -= 1
        report = Report(seed)
        self._pipe.send((seed, moves, self._without))
        while (message := self._heard())[0] != "end":
            match message:
                case "move", move:
                    report.moves.append(move)
                case "step", text:
                    report.steps.append(text)
                case "counts", counts:
                    report.counts.update(counts)
                case _, text:
                    report.steps[-1] += f" -> {text}"
        report.fault, report.detail = message[1]
        if report.fault:  # Nothing of a process that has gone wrong is used again.
            self.close()
        return report

    def shortened(self, report):
        """Leaves out each move, and each disturbance, that the fault doesn't need."""
        for index in reversed(range(len(report.moves))):
            before, move, after = report.moves[:index], report.moves[index], report.moves[index + 1 :]
            for simpler in ([], *[[move._replace(disturbance="plain")]] * (move.disturbance != "plain")):
                if (tried := self.play(report.seed, before + simpler + after)).fault == report.fault:
                    report = tried if len(tried.moves) >= index else report
                    break
        return report

    def close(self):
        self._stack.close()
        self._left = 0

    def _begin(self):
        self.close()
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self._process, self._pipe = self._stack.enter_context(child(_serve, self._folder, self._places()))
        self._stack.callback(self._signal, signal.SIGKILL)
        self._pipe.recv()
        self._left = _SEQUENCES_IN_A_WORKSPACE

    def _heard(self):
        try:
            if self._pipe.poll(self._patience):
                return self._pipe.recv()
        except EOFError:
            return "end", ("the process died", (self._folder / "stacks").read_text())
        self._signal(signal.SIGUSR1)
        self._process.join(2)
        return "end", ("hung", (self._folder / "stacks").read_text())

    def _signal(self, number):
        """To the child and to any fork of it: it leads a process group of its own."""
        if self._process.is_alive() and self._process.pid > 1 and os.getpgid(self._process.pid) == self._process.pid:
            os.killpg(self._process.pid, number)


def _serve(pipe, folder, settings):
    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with (folder / "stacks").open("w") as stacks:
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGUSR1, stacks)
        site = Site(folder, **settings)
        _warm_up(site)
        pipe.send("ready")
        for number in itertools.count():
            seed, moves, without = pipe.recv()
            try:
                play(site, f"user-{number}", seed, moves, without, lambda *message: pipe.send(message))
                pipe.send(("end", (None, "")))
            except Broken as broken:
                pipe.send(("end", (broken.kind, str(broken))))
            except BaseException as error:
                pipe.send(("end", (f"raised {type(error).__name__}", traceback.format_exc())))


def _warm_up(site):
    """Does the lazy imports, which would otherwise move the point at which a blow lands."""
    site.world.drafts["intent-0"] = [
        '"""Draft 1."""\nstore_text_artifact("a", "A", str(run_sql("SELECT * FROM invoices", source="shop")))\n'
        'primitives_summarize("Greet them.", ["a"])\n'
    ]
    site.engine("ask").ask("Do intent-0").runs[0].raise_for_status()

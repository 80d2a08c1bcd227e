"""Ways to make one call of the Engine: plainly, under Ctrl-C, or in a forked child, which may be killed.

A blow lands at a counted point and not at a time, so that a sequence does the same on a busy machine: at the nth
event or point inside an action, and then so many function calls later.
"""

import os
import pickle
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from typing import NamedTuple

from planloom import ConflictError, UsageError

# A forked child starts a sandbox of its own, which costs as much as three sequences. A late kill is a fork.
WEIGHTS = {"plain": 75, "ctrl-c": 22, "kill": 2.5, "fork": 0.5}


class Outcome(NamedTuple):
    """`kind` is `returned`, with the record's id; `refused` or `raised`, with the message; `ctrl-c`; or `kill`."""

    kind: str
    detail: str = ""


@dataclass(frozen=True)
class Disturbance:
    kind: str = "plain"
    moment: int = 0
    calls: int = 0
    parent_closes: bool = False

    @classmethod
    def drawn(cls, kind, chance, has_events):
        moment = chance.choice([0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 8]) if has_events else 0
        return cls(kind, moment, chance.randint(1, chance.choice([30, 600, 3000])), chance.random() < 0.5)

    def __str__(self):
        blow = f"{self.calls} calls after moment {self.moment}"
        child = "in a forked child" + ", once its parent has closed the Engine" * self.parent_closes
        return {"plain": "", "ctrl-c": f", with Ctrl-C {blow}", "fork": f", {child}"}.get(
            self.kind, f", {child}, killed {blow}"
        )

    def apply(self, call, world, close):
        """`call` takes `on_event`. `close` closes this process's Engines."""
        if self.kind in ("plain", "ctrl-c"):
            return self._attempt(call, world)
        (wait, start), (listen, tell) = os.pipe(), os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.close(start)
                os.read(wait, 1)
                os.write(tell, pickle.dumps(self._attempt(call, world)))
            finally:
                os._exit(0)  # As multiprocessing's children do.
        os.close(wait)
        os.close(tell)
        if self.parent_closes:
            close()
        os.close(start)
        with os.fdopen(listen, "rb") as pipe:
            told = pipe.read()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if self.kind == "kill" and code == -signal.SIGKILL:
            return Outcome("kill")
        return pickle.loads(told) if told else Outcome("raised", f"The child ended with {code}.")

    def _attempt(self, call, world):
        blow = _Blow(self)
        world.moment = blow.moment
        try:
            with world:
                try:
                    blow.moment()
                    return Outcome("returned", call(blow.moment).id)
                finally:
                    blow.is_over = True
                    sys.setprofile(None)
        except KeyboardInterrupt:
            return Outcome("ctrl-c")
        except (ConflictError, UsageError) as error:
            return Outcome("refused", str(error))
        except BaseException:
            return Outcome("raised", traceback.format_exc())


class _Blow:
    def __init__(self, disturbance):
        self._signal = {"ctrl-c": signal.SIGINT, "kill": signal.SIGKILL}.get(disturbance.kind)
        self._moments, self._calls = disturbance.moment + 1, disturbance.calls
        self.is_over = self._signal is None

    def moment(self, event=None):
        self._moments -= 1
        if self._moments or self.is_over:
            return
        if threading.current_thread() is threading.main_thread():
            sys.setprofile(self._count)
        else:
            self._strike()

    def _count(self, frame, event, argument):
        # Python looks for signals as a function begins.
        self._calls -= event == "call"
        if not self._calls:
            sys.setprofile(None)
            self._strike()

    def _strike(self):
        # A thread of this very process: no other can be reached.
        signal.pthread_kill(threading.main_thread().ident, self._signal)

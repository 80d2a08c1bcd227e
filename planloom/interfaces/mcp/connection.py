"""One client's use of a workspace, and the two rules that keep it from steering work that runs unattended.

A scheduled plan may have its actions allowed. So the assistant's runs store their artifacts in a thread, never over
the workspace's, and it can save a plan only under a name that has never been used.
"""

import threading
from collections.abc import Callable

from planloom import Engine, Plan
from planloom.engine.internal import Actions, Internals, require_name
from planloom.errors import ConflictError, NotFoundError

_TITLE = "An assistant's plans, over MCP"


def latest_thread(engine: Engine) -> str | None:
    """Of those that an assistant can continue: its own, and any that has a question."""
    return Internals(engine).threads.latest_id(or_titled=_TITLE)


class Connection:
    def __init__(self, engine: Engine, actions: Actions, thread: str | None, command: Callable[..., str]) -> None:
        """`command` makes of some words the command line by which a person reaches the same workspace."""
        self.engine, self.actions, self.command = engine, actions, command
        self.internals = Internals(engine)
        self._thread = thread and self.internals.threads.row(thread).id
        self._starting = threading.Lock()

    @property
    def thread(self) -> str | None:
        """None until the first run, and again if a person deletes it."""
        try:
            return self._thread and self.internals.threads.row(self._thread).id
        except NotFoundError:
            return None

    def thread_for_a_run(self) -> str:
        with self._starting:
            if not (thread := self.thread):
                self._thread = thread = self.internals.threads.add(_TITLE)
            return thread

    def save(self, name: str, source: str) -> Plan:
        require_name(name)
        if not self.internals.was_plan_saved(name):
            return self.engine.plans.save(name, source)
        for saved in self.engine.plans.list():
            if (saved.name, saved.source, saved.shared_by) == (name, source, None):
                return saved
        raise ConflictError(
            f'Nothing was saved: "{name}" is or was the name of a saved plan, which a schedule may run with its '
            "actions allowed, so only a person can change what it means."
        )

"""Validates calls and makes them. Only the gate's policies come here."""

import asyncio
import logging
import traceback
from functools import partial
from typing import Any

from planloom.artifacts import Staging
from planloom.engine.execution import late_actions
from planloom.engine.execution.context import CallContext, RunContext
from planloom.engine.execution.functions import FUNCTIONS, YIELDING, Function
from planloom.engine.execution.journal import failure_of
from planloom.engine.execution.tool_thread import TimedOut, ToolThread
from planloom.engine.execution.unexpected import explained, is_unexpected
from planloom.errors import (
    InDoubt,
    LimitError,
    NotFoundError,
    PrimitiveError,
    SettingsError,
    ToolError,
    UsageError,
    redact,
)
from planloom.sandbox import CallRequest, Failure
from planloom.sandbox.records import UNSENDABLE
from planloom.storage.runs import Entry
from planloom.tools import Bound, Tool, ToolContext
from planloom.values import Unknown, plain, snapshot

log = logging.getLogger("planloom")

# The faults that a plan may catch. Any other, such as a spent budget or a full disk, ends the run.
_THE_PLANS_FAULT = (ToolError, PrimitiveError, UsageError, NotFoundError)
_SCALARS = frozenset({type(None), bool, int, float, str})


class CallExecutor:
    """For one pass of a worker through a plan. It holds that pass's own artifacts."""

    def __init__(self, run_ctx: RunContext) -> None:
        self.run_ctx = run_ctx
        self.kinds = run_ctx.config.functions
        self.staging = Staging(run_ctx.session.repos, run_ctx.thread, run_ctx.config.replaced)
        self._tools = run_ctx.session.tools
        self._thread = ToolThread(
            run_ctx.session.loop, partial(late_actions.watch, run_ctx.session.repos, run_ctx.run_id)
        )

    def bind(self, call: CallRequest) -> Bound | Failure:
        try:
            if UNSENDABLE in call.kwargs:
                raise ToolError(str(call.kwargs[UNSENDABLE]))
            if function := self._function(call.name):
                arguments = function.bind(call.args, call.kwargs)
                if function.name == "write_sql":  # Before anyone is asked to approve it.
                    self.run_ctx.session.sources.require_whole(arguments["source"])
                return Bound(arguments, arguments)
            if tool := self._tools.get(call.name):
                if _SCALARS.issuperset(map(type, [*call.args, *call.kwargs.values()])):
                    return tool.bind(call.args, call.kwargs)
                # A copy, with its tables opened: the tool may change what it is given.
                return tool.bind(*plain([call.args, call.kwargs]))
            raise ToolError(f'The tool "{call.name}" is not available here.')
        except _THE_PLANS_FAULT as error:
            return self._failure(call.name, error)
        except Exception as error:
            if not is_unexpected(error):
                raise
            return self._failure(call.name, ToolError(f"Bad call of {call.name}: {explained(error)}"))

    def perform(self, name: str, bound: Bound, ctx: CallContext) -> Any:
        """The call's value, or its `Failure`."""
        try:
            if function := self._function(name):
                return function.body(ctx, **bound.values)
            return self._call_tool(self._tools[name], bound, ctx)
        except SettingsError:
            raise
        except _THE_PLANS_FAULT as error:
            return self._failure(name, error)
        except Exception as error:
            if self.kinds[name] == "action" or not is_unexpected(error):  # An action may have happened.
                raise
            return self._failure(name, ToolError(f"{name} failed: {explained(error)}"))

    def _function(self, name: str) -> Function | None:
        return None if self.kinds.get(name) in ("tool", "action") and name in YIELDING else FUNCTIONS.get(name)

    def restore(self, call: CallRequest, entry: Entry) -> None:
        """Brings this pass's artifacts to where they stood after a call that the journal answers."""
        for read in entry.note("reads", ()):
            self.staging.remember(read)
        if entry.note("stored") and is_store(call.name) and isinstance(bound := self.bind(call), Bound):
            self.perform(call.name, bound, CallContext(self.run_ctx, self.staging))

    def stand_in(self, name: str, variant: int) -> Unknown | None:
        """What a rehearsal is given in place of a call's result."""
        return None if name in self._tools and self._tools[name].returns_none else Unknown(variant)

    def close(self) -> None:
        self._thread.close()

    def _call_tool(self, tool: Tool, bound: Bound, ctx: CallContext) -> Any:
        caller = self.run_ctx.session.caller
        context = ToolContext(caller.owner, caller.context, self.run_ctx.run_id, ctx.idempotency_key)
        try:
            value, failure = self._thread.call(tool, bound, context)
        except TimedOut:
            late = f"{tool.name} did not finish within its timeout of {tool.timeout:g} seconds."
            raise (LimitError if tool.is_action else ToolError)(late) from None
        if isinstance(failure, asyncio.CancelledError | SystemExit):
            # It was broken off from inside, at a point that nobody knows.
            broken_off = f"{tool.name} was broken off by {failure!r}."
            raise (InDoubt if tool.is_action else ToolError)(broken_off) from failure
        ctx.may_have_happened = tool.is_action and failure is not None and late_actions.had_no_answer(failure)
        doubt = late_actions.NO_ANSWER * ctx.may_have_happened
        if isinstance(failure, ToolError) and doubt:
            raise ToolError(f"{failure}{doubt}") from failure
        if isinstance(failure, Exception) and not isinstance(failure, ToolError | InDoubt):
            # Without its message, which may quote data. The journal has that.
            frames = "".join(traceback.format_tb(failure.__traceback__)).rstrip()
            log.debug("The tool %s raised %s at:\n%s", tool.name, type(failure).__name__, frames)
            raise ToolError(f"{tool.name} failed: {type(failure).__name__}: {failure}{doubt}") from failure
        if failure is not None:
            raise failure
        try:
            return value if type(value) in _SCALARS else snapshot(value, ctx.delivered)
        except Exception as error:
            if not tool.is_action:
                raise ToolError(f"The result of {tool.name} can't be used. {error}") from error
            # It has happened, so it must not look like a failure that another try could fix.
            ctx.warnings.append(redact(f"{tool.name} was done, but the plan got None for its result. {error}"))
            return None

    def _failure(self, name: str, error: Exception) -> Failure:
        return failure_of(self.kinds[name], self.run_ctx.session.caller.shown(redact(str(error))))


def is_store(name: str) -> bool:
    return name in FUNCTIONS and FUNCTIONS[name].is_store

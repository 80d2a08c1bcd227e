"""The rehearsal that says what a plan would spend on the model. It asks no model, makes no action and records nothing.

The plan runs with its real queries and tools, and with stand-ins for the results that aren't known. If it got any, it
runs again with other ones, and once for each further label if the plan may ask more after it. What the passes disagree
on depends on those results, and the least figure is taken.
"""

import ast
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from planloom import cancellation
from planloom.engine.execution import runner
from planloom.engine.execution.context import RunContext
from planloom.engine.execution.executor import CallExecutor, is_store
from planloom.engine.execution.functions import FUNCTIONS
from planloom.engine.execution.gate import EndPass, Gate, GateCall, RehearsalPolicy
from planloom.engine.execution.journal import Journal
from planloom.engine.execution.run_config import program_for
from planloom.engine.options import Options
from planloom.engine.plans.plan import Plan, named_calls, syntax_tree
from planloom.engine.records import Estimate
from planloom.engine.session import Session
from planloom.errors import LimitError
from planloom.models import Usage
from planloom.primitives.estimating import EstimatingPrimitives
from planloom.sandbox import Failure
from planloom.storage.database import new_id
from planloom.storage.runs import Slot
from planloom.values import Unknown

_MOST_PASSES = 12
_PRIMITIVES = {name for name, function in FUNCTIONS.items() if function.kind == "primitive"}


def estimate(
    session: Session, plan: Plan, params: Mapping[str, Any] | None, thread: str | None, options: Options
) -> Estimate:
    values, settings = runner.checked_params(plan, params), session.settings
    session.repos.threads.require(thread)
    config, meter = runner.config_for(session, plan, options, None, probe=False), session.meter()
    services, cache = session.services, session.repos.cache() if options.cache else None
    price, deadline = meter.budget.prices.get(config.model), time.monotonic() + settings.wall_seconds
    program, reads = program_for(plan, values, config, settings), dict[Slot, Any]()

    sites = _primitive_sites(session, plan)

    def rehearse(variant: int) -> _EstimatePolicy:
        primitives = EstimatingPrimitives(services.models.fast, services.dispatcher, cache, price, variant)
        run_ctx = RunContext(session, new_id("rehearsal"), thread, config, meter, primitives, deadline)
        late = LimitError(f"It lasted more than {settings.wall_seconds:,g} seconds.")
        with closing(CallExecutor(run_ctx)) as executor:
            policy = _EstimatePolicy(executor, primitives, reads, variant % 2, may_call_tools=variant < 2)
            try:
                with cancellation.timeout(deadline - time.monotonic(), late):
                    fault = services.sandbox.run(program, Gate(Journal([], session.repos.blobs), executor, policy))
            except (EndPass, LimitError) as cause:
                policy.reasons.append(f"The rehearsal was cut short. {cause}")
                return policy
        if fault and not policy.has_guessed:
            policy.reasons.append(f"The plan fails at line {fault.line}, with {fault.type}: {fault.message}")
        elif fault and not _is_past_its_primitives(plan, sites, fault.line):
            policy.reasons.append(f"The rehearsal stopped at line {fault.line}, which needs a result that isn't known.")
        return policy

    passes = [rehearse(0)]
    if passes[0].has_guessed:
        passes.append(rehearse(1))
    if len(sites) > 1 or passes[0].primitive_calls > 1:
        while len(passes) < min(labels := max(each.primitives.most_options for each in passes), _MOST_PASSES):
            passes.append(rehearse(len(passes)))
        if labels > _MOST_PASSES and len(sites) > 1:
            passes[0].reasons.append(f"Only {_MOST_PASSES} of {labels} labels were tried, and another may ask more.")
    return _combined(sites, passes)


def asks_a_model(session: Session, plan: Plan) -> bool:
    return bool(_primitive_sites(session, plan))


def _combined(sites: list[tuple[int, str]], passes: list["_EstimatePolicy"]) -> Estimate:
    usage, reasons = Usage(), [reason for each in passes for reason in each.reasons]
    for line, name in sorted({*sites, *(site for each in passes for site in each.by_site)}):
        found = [each.by_site[line, name] for each in passes]
        usage += min(found, key=lambda each: (each.model_calls, each.input_tokens))
        rows = {(each.model_calls, each.cache_hits) for each in found}
        if len(passes) > 1 and (len(rows) > 1 or rows == {(0, 0)}):
            reasons.append(f"How much line {line} asks of the model depends on results that aren't known yet.")
    return Estimate(**asdict(usage), lower_bound=bool(reasons), reasons=list(dict.fromkeys(reasons)))


def _primitive_sites(session: Session, plan: Plan) -> list[tuple[int, str]]:
    names = _PRIMITIVES - session.tools.at_hand().keys()
    return [(call.lineno, name) for name, call in named_calls(plan) if name in names]


def _is_past_its_primitives(plan: Plan, sites: list[tuple[int, str]], line: int | None) -> bool:
    """Whether no primitive can be called once the plan has come to this line."""
    lines = [at for at, _ in sites]
    asking = [
        each for each in syntax_tree(plan).body if any(each.lineno <= at <= (each.end_lineno or 0) for at in lines)
    ]
    is_plain = bool(asking) and not any(isinstance(each, ast.FunctionDef | ast.ClassDef) for each in asking)
    return is_plain and line is not None and line > (asking[-1].end_lineno or 0)


@dataclass
class _EstimatePolicy(RehearsalPolicy):
    executor: CallExecutor
    primitives: EstimatingPrimitives
    # Shared by the passes, so that they differ only in their stand-ins.
    reads: dict[Slot, Any]
    variant: int
    # If not, a tool's result that no earlier pass got is a stand-in too.
    may_call_tools: bool
    primitive_calls: int = 0
    by_site: dict[tuple[int, str], Usage] = field(default_factory=lambda: defaultdict(Usage))
    reasons: list[str] = field(default_factory=list)
    _has_acted: bool = False
    _idle_reads: int = 0

    @property
    def has_guessed(self) -> bool:
        return self._has_acted or self.primitives.has_guessed

    def answer(self, attempt: GateCall) -> Any:
        name = attempt.call.name
        if attempt.kind != "primitive" and attempt.slot[1] > 0 and self.has_guessed:
            self._idle_reads += 1
            if self._idle_reads > self.MOST_IDLE_READS and attempt.kind not in ("artifact", "alert"):
                raise EndPass(f"Line {attempt.call.line} repeats a call, and may be waiting for an effect.")
        if attempt.kind == "action":
            self._has_acted = True
            return self.executor.stand_in(name, self.variant)
        if attempt.kind != "primitive" and self.has_guessed and attempt.holds_a_stand_in:
            return None if is_store(name) else Unknown(self.variant)
        if isinstance(bound := attempt.validated(self.executor), Failure):
            return bound
        if attempt.slot in self.reads:
            return self.reads[attempt.slot]
        if attempt.kind == "tool" and not self.may_call_tools:
            return self.executor.stand_in(name, self.variant)
        value = self.executor.perform(name, bound, attempt.context(self.executor, self.executor.run_ctx.run_id))
        if attempt.kind == "primitive":
            self._count(attempt.call.line or 0, name)
        elif attempt.kind not in ("artifact", "alert"):
            self.reads[attempt.slot] = value
        return value

    def _count(self, line: int, name: str) -> None:
        usage, reasons = self.primitives.take()
        self.primitive_calls += 1
        self.by_site[line, name] += usage
        self.reasons += [said for reason in reasons if (said := f"Line {line} {reason}.") not in self.reasons]
        self._idle_reads *= not usage.model_calls

"""Sends each kind of request as real work would, through the dispatcher and the primitives, and judges its reply."""

import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

from planloom import background, cancellation
from planloom.engine.doctor.samples import Sample, samples
from planloom.engine.doctor.trial import TooCostly, Trial
from planloom.engine.planning import route
from planloom.engine.planning.reply import Unusable, read_reply
from planloom.engine.planning.templates import render
from planloom.engine.session import Session
from planloom.errors import ModelError, PlanloomError, redact
from planloom.models import Reply, Request, RequestRejected
from planloom.models.protocol import TOO_LONG, CannotSee, PrefixedRequest, declined
from planloom.primitives import PRIMITIVES, PrimitiveCall, PrimitiveContext, Primitives
from planloom.text import shorten

# A status, and what to do about it.
Finding = tuple[Literal["ok", "warning", "failed", "skipped"], str]

_SECONDS = 120
_SOURCES, _QUESTION = "# Sources\n\nThere are none.\n\n", "# The question\n\nHello! Are you there?"
_STRONGER = "If real work goes the same way, choose a stronger model."
_OK: Finding = ("ok", "")


def check_models(session: Session) -> dict[str, Any]:
    checkup = _Checkup(session)
    sends: dict[str, Callable[[Trial], Finding]] = {"planner": checkup.plan, "router": checkup.route}
    sends |= {kind: partial(checkup.call, sample) for kind, sample in samples().items()}
    try:
        started = [background.start(partial(checkup.check, kind, send), "doctor") for kind, send in sends.items()]
        for each in started:
            cancellation.wait(each)
    finally:
        session.services.dispatcher.give_up(checkup.meter)
    checks = [each.result() for each in started]
    is_ok = all(check["status"] != "failed" for check in checks)
    return {"ok": is_ok, "checks": checks, "usage": asdict(checkup.meter.usage)}


class _Checkup:
    def __init__(self, session: Session) -> None:
        self.meter = session.meter()
        self._models, self._dispatcher = session.services.models, session.services.dispatcher
        self._deadline = time.monotonic() + _SECONDS

    def check(self, kind: str, send: Callable[[Trial], Finding]) -> dict[str, Any]:
        trial, finding = None, _OK
        try:
            if kind != "planner" and self._models.fast_is_embedded:
                finding = "skipped", "The fast model is the embedded one, which only classifies and sends nothing."
            else:
                model = self._models.planner() if kind == "planner" else self._models.fast
                finding = send(trial := Trial(model, self.meter.budget.prices.get(model.id)))
        except PlanloomError as error:
            late = f"No reply came in {_SECONDS} seconds. Check the server, and the account's rate limits."
            finding = "failed", late if time.monotonic() > self._deadline else str(error)
        status, message = (trial and _about_the_request(trial)) or finding
        if trial and trial.reply and trial.went_without_schema:
            message = f"{message} The server refuses structured output, so the schema goes in the prompt.".strip()
        return {"kind": kind, "model": trial and trial.id, "status": status, "message": redact(message)}

    def plan(self, trial: Trial) -> Finding:
        # The whole guide would cost more than a cent. Its opening has all that it says about the form of a reply.
        request = PrefixedRequest("plan", render("plan_opening.jinja"), _SOURCES + _QUESTION, prefix=len(_SOURCES))
        if isinstance(move := read_reply(self._complete(trial, request)), Unusable):
            return "warning", f"It was accepted, but the reply {move.reason}. {_STRONGER}"
        return _OK

    def route(self, trial: Trial) -> Finding:
        request = Request("route", render("route.jinja", confirmation=route.CONFIRMATION), _QUESTION, route.SCHEMA)
        if route.read_choice(self._complete(trial, request)) is None:
            return "warning", f"The reply can't be read, so the planner would take every question. {_STRONGER}"
        return _OK

    def call(self, sample: Sample, trial: Trial) -> Finding:
        primitive = next(each for each in PRIMITIVES if each.name == sample.primitive)
        call = PrimitiveCall(primitive, primitive.function, sample.arguments | {"on_error": "none"})
        warnings: list[str] = []
        context = PrimitiveContext(self.meter, self._deadline, warnings.append, progress=lambda done, total: None)
        try:
            answers = Primitives(trial, self._dispatcher, cache=None).answer(context, call, call.question())
        except ModelError:
            if not (trial.reply and trial.was_asked_again):
                raise
            unusable = f"The reply {shorten(trial.reply.text, 80)!r} can't be used"
            if "rows_per_request" in call:
                return "warning", f"{unusable}, so each row would be asked again by itself. {_STRONGER}"
            return "failed", f"{unusable}. Set fast_model to a stronger model, or one with structured output."
        if not trial.reply:
            return "failed", " ".join(warnings)
        if sample.expected not in (None, answers):
            return "warning", f"It answered {answers}, where {sample.expected} is right. {_STRONGER}"
        return _OK

    def _complete(self, trial: Trial, request: Request) -> Reply:
        return self._dispatcher.complete(trial, request, self.meter, deadline=self._deadline)


def _about_the_request(trial: Trial) -> Finding | None:
    """What says more than a primitive's own message, which is about rows."""
    failure, reply = trial.failure, trial.reply
    if isinstance(failure, TooCostly):
        return "skipped", str(failure)
    if isinstance(failure, RequestRejected):
        return "failed", f"{failure} {RequestRejected.FIX}"
    if isinstance(failure, CannotSee):
        return "failed", str(failure)
    if not (reply and trial.request):
        return None
    if reply.stop_reason == "refusal":
        return "failed", declined(trial, reply)
    if reply.stop_reason == TOO_LONG:
        return "failed", "Even this small request is too long for the model's window. Give the server a larger one."
    if reply.stop_reason != "max_tokens":
        return None
    if reply.output_tokens >= trial.request.max_tokens:
        return "ok", f"It was accepted. This check cut off the reply at {trial.request.max_tokens} tokens."
    return "failed", f"The reply was cut off at {reply.output_tokens} tokens. Raise the model's max_tokens."

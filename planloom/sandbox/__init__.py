"""Runs a plan in a fresh, confined CPython process. It knows nothing of what a call means.

    host (this process)            warm parent                 worker (one for each run)
    Sandbox.run ── pool ─────────► worker/parent ── fork ────► confinement, then worker/execution
                └─ conversation ◄───────────── wire ─────────► worker/link

The host distrusts the worker: whatever it sends, or fails to send, ends in a `Fault`.
"""

from planloom.sandbox.allowed import PLAN_BUILTINS, allowed_imports
from planloom.sandbox.policy import check
from planloom.sandbox.records import CallRequest, Failure, Fault, Host, Limits, Program
from planloom.sandbox.sandbox import Sandbox
from planloom.sandbox.stats import has_stats

__all__ = [
    "PLAN_BUILTINS",
    "CallRequest",
    "Failure",
    "Fault",
    "Host",
    "Limits",
    "Program",
    "Sandbox",
    "allowed_imports",
    "check",
    "has_stats",
]

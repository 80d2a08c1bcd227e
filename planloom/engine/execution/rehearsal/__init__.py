"""Runs a plan's per-row primitive calls ahead of it, while the plan itself runs unmodified and in order.

When a plan pays for a slow call twice at one line, a *scout* sets out: two throwaway workers that run the plan
from the journal and go on with different stand-ins for the answers. A call that both ask for doesn't depend on
those answers, so it is started early, and the real worker finds it in flight.

A call that does depend on an answer, in a chain or a branch, is still missed. Then a second scout follows the first,
and waits for the real answers to the first one's calls. Each scout passes through the plan once, so the work is linear.

A scout calls no user tool and no action, and records nothing. A wrong guess can only waste a model call.
"""

from planloom.engine.execution.rehearsal.prefetcher import Prefetcher

__all__ = ["Prefetcher"]

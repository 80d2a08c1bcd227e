"""Rehearsals: throwaway workers that run a plan from its journal, and go on with stand-ins for what isn't known yet.

`preview` rehearses a paused run to list the actions that are ahead of it. The rest is prefetch, which runs a plan's
per-row primitive calls early, while the plan itself runs unmodified and in order.

When a plan pays for a slow call twice at one line, the `prefetcher` starts a `lookahead`: two workers that get
different `guesses` for the answers. A call that both ask for doesn't depend on those answers, so the `schedule` starts
it, and the real worker finds it in flight. A call that does depend on an answer, in a chain or a branch, is missed.
Then a second lookahead follows the first, and waits for the real answers to its calls. Each passes through the plan
once, so the work is linear.

A lookahead calls no user tool and no action, and records nothing. A wrong guess can only waste a model call.
"""

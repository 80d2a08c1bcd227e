"""The Engine. Imports go down this list, which import-linter holds:

internal    what `interfaces` and `evals` may use besides the Engine's public calls
engine      the public calls; `wiring` opens the services, and `async_api` makes the `_async` versions
cluster/    runs on Ray
jobs/       each long call as a command; the queue, and stored jobs
workspace/  what an owner keeps: runs, threads, saved plans, notes and corrections
planning/   from a question to an answer
execution/  from a plan to a run: the gate, the journal, decisions, rehearsal and replay
session     the shared services as one `caller` may use them; `holding` says who has a piece of work
records     Run, Answer, Call and Event
plans/      a plan as text, and the static check
"""

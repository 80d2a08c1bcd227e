"""The routes under `/v1`, a module for each kind of record. Those that start long work are in `work`."""

from planloom.interfaces.http.routes import (
    artifacts,
    calls,
    content,
    diffs,
    jobs,
    plans,
    runs,
    session,
    threads,
    work,
    workspace,
)

ROUTERS = [
    each.router for each in (work, jobs, session, workspace, threads, runs, diffs, calls, plans, artifacts, content)
]

"""The routes under `/v1`, a module for each kind of record. Those that start long work are in `long_work`."""

from planloom.interfaces.http.routes import (
    artifacts,
    audit,
    calls,
    content,
    diffs,
    jobs,
    long_work,
    notes,
    plans,
    reports,
    runs,
    schedules,
    session,
    shares,
    threads,
    uploads,
    workspace,
)

ROUTERS = [
    each.router
    for each in (
        long_work,
        jobs,
        session,
        workspace,
        threads,
        runs,
        audit,
        diffs,
        calls,
        plans,
        schedules,
        notes,
        artifacts,
        content,
        uploads,
        reports,
        shares,
    )
]

"""The routes that read and keep records. None of them starts a job."""

from fastapi import APIRouter

from planloom.interfaces.http.routes import artifacts, calls, content, diffs, plans, runs, threads, workspace

router = APIRouter()
for _routes in (workspace, threads, runs, diffs, calls, plans, artifacts, content):
    router.include_router(_routes.router)

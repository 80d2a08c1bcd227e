"""Puts the server together."""

from importlib.metadata import version
from typing import Any, Literal

from fastapi import APIRouter, FastAPI

from planloom import Engine
from planloom.interfaces import console, promptql
from planloom.interfaces.http.access import AnyKey
from planloom.interfaces.http.errors import declared, handle_errors
from planloom.interfaces.http.jobs import Jobs
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.protection import protect
from planloom.interfaces.http.routes import jobs, records, session, work
from planloom.interfaces.http.shapes import Shape

_DESCRIPTION = (
    "A model writes a Python plan, a sandbox runs it, and every run replays. Long work is a job: it is stored and "
    "given back at once, and its events can be streamed."
)


class Health(Shape):
    status: Literal["ok"]


def create_app(engine: Engine, key: str, limits: Limits) -> FastAPI:
    """`key` is the server's own, which acts as `engine` does. `Server` starts and stops `app.state.jobs`."""
    app = FastAPI(
        title="Planloom",
        version=version("planloom"),
        description=_DESCRIPTION,
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine, app.state.key, app.state.limits = engine, key, limits
    app.state.jobs = Jobs(engine, limits)
    for routes in (work, jobs, session, records):
        app.include_router(routes.router, prefix="/v1", responses=declared(400, 401, 403, 404, 409, 413, 422, 503))
    app.include_router(_about(app), prefix="/v1")
    app.include_router(promptql.router)
    console.mount(app)
    handle_errors(app)
    protect(app, limits)
    return app


def _about(app: FastAPI) -> APIRouter:
    router = APIRouter(tags=["server"])

    @router.get("/health", summary="See that the server is up")
    async def health() -> Health:
        """It needs no key."""
        return Health(status="ok")

    @router.get("/openapi.json", summary="Get this document", responses=declared(401, 403))
    def get_openapi(_: AnyKey) -> dict[str, Any]:
        return app.openapi()

    return router

"""Puts the server together."""

from fastapi import FastAPI

from planloom import Engine
from planloom.interfaces import console
from planloom.interfaces.http import promptql
from planloom.interfaces.http.errors import handle_errors
from planloom.interfaces.http.limits import Limits
from planloom.interfaces.http.protection import protect
from planloom.interfaces.http.routes import records, session, work


def create_app(engine: Engine, key: str, limits: Limits) -> FastAPI:
    """`key` is the server's own, which acts as `engine` does."""
    app = FastAPI(title="Planloom", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    app.state.engine, app.state.key, app.state.limits = engine, key, limits
    for routes in (session, work, records):
        app.include_router(routes.router, prefix="/v1")
    app.include_router(promptql.router)
    console.mount(app)
    handle_errors(app)
    protect(app, limits)
    return app

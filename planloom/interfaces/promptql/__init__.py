"""PromptQL's two routes, `POST /query` and `POST /execute_program`, so that its clients need only a new base URL."""

from planloom.interfaces.promptql.routes import router

__all__ = ["router"]

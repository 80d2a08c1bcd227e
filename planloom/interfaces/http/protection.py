"""PLACEHOLDER"""

from fastapi import FastAPI

from planloom.interfaces.http.limits import Limits


def protect(app: FastAPI, limits: Limits) -> None:
    pass

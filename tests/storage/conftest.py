"""Here an `engine` or a `store` is on each backend in turn, which child processes find in their environment."""

from contextlib import closing

import pytest

from planloom.storage import Store


@pytest.fixture(autouse=True)
def _placed():
    """These tests choose their own backends, whatever `--shared-workspace` says."""


@pytest.fixture(params=["embedded", pytest.param("shared", marks=pytest.mark.slow)])
def backend(request):
    return request.param


@pytest.fixture
def places(backend, request, monkeypatch):
    settings = request.getfixturevalue("shared") if backend == "shared" else {}
    for name, value in settings.items():
        monkeypatch.setenv(f"PLANLOOM_{name.upper()}", value)
    return settings


@pytest.fixture
def engine(make_engine, places):
    return make_engine()


@pytest.fixture
def store(tmp_path, places):
    with closing(Store(tmp_path / "workspace", **places)) as store:
        yield store

import pytest

from planloom.models import Dispatcher, pacing


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def make_dispatcher():
    dispatchers = []

    def make(concurrency):
        dispatchers.append(Dispatcher(concurrency))
        return dispatchers[-1]

    yield make
    for dispatcher in dispatchers:
        dispatcher.close()

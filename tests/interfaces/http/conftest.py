import pytest

from tests.support.server import serving


@pytest.fixture
def workspace(folder):
    """The server and the command line share the current folder."""
    return folder


@pytest.fixture
def client(engine):
    with serving(engine) as client:
        yield client

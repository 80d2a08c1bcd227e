import pytest

from tests.support.promptql import promptql_site


@pytest.fixture
def site():
    with promptql_site() as site:
        yield site

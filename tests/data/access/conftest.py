import pytest

from planloom import ToolError
from tests.data.access.shop import MARKER


@pytest.fixture
def limited(make_engine):
    """Ada's view of a source named shop, under a role with these rules."""

    def make(source, context=None, more=None, views=None, **role):
        engine = make_engine(sources={"shop": source, **(more or {})}, roles={"sales": role}, views=views)
        return engine.as_user("ada", role="sales", context=context)

    return make


@pytest.fixture
def refused():
    def check(user, sql, match, source=None):
        with pytest.raises(ToolError, match=match) as caught:
            user.sql(sql, source=source)
        assert MARKER not in str(caught.value)

    return check

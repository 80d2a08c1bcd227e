import pytest

from tests.support.mailbox import Mailbox


@pytest.fixture
def mailbox():
    return Mailbox()


@pytest.fixture
def mail(make_engine, mailbox):
    """An Engine with the mailbox's tools."""
    return make_engine(tools=mailbox.tools)

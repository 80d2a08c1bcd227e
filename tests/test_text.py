import pytest

from planloom.text import words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("status", "statuses"),
        ("InvoiceLine", "the invoice lines"),
        ("SKUs", "sku"),
        ("HTTPStatus", "http_status"),
        ("address2", "Addresses 2"),
        ("Café", "CAFE"),
    ],
)
def test_forms_of_the_same_words_meet(one, other):
    assert words(one) == words(other) != set()

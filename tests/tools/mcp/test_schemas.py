import socket
from datetime import date
from decimal import Decimal

import pytest

from planloom.errors import ToolError
from planloom.tools.mcp.servers import RemoteTool


def remote(properties, **schema):
    return RemoteTool("send", {"name": "send", "input_schema": {"properties": properties, **schema}}, None)


def test_awkward_names_defaults_and_values_reach_the_server_as_its_schema_wants():
    fields = {
        "page-size": {"type": "integer", "default": 10},
        "from": {"type": "string"},
        "cc": {"type": "string", "default": None},
        "price": {"type": "number"},
        "exact": {"type": "string"},
    }
    send = remote(fields, required=["from"])
    assert send.fingerprint.startswith("action send(from_: str, page_size: int = 10, cc: str = None,")
    bound = send.bind([date(2026, 1, 2)], {"price": Decimal("1.5"), "exact": Decimal("1.50")})
    assert bound.values == {"from": "2026-01-02", "page-size": 10, "price": 1.5, "exact": "1.50"}
    assert send.bind(["a"], {}) == send.bind([], {"page_size": 10, "from_": "a", "cc": None})
    with pytest.raises(ToolError, match="from_"):
        send.bind([], {})


def test_a_recursive_record_is_described_and_checked():
    fields = {
        "n": {"type": "integer", "description": "Size"},
        "kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
    }
    send = remote({"tree": {"$ref": "#/$defs/Node"}}, **{"$defs": {"Node": {"properties": fields}}})
    assert "class Node(TypedDict):  # a plain dict\n    n: NotRequired[int]  # Size" in send.describe()
    with pytest.raises(ToolError, match=r"""Argument "tree" at \['kids'\]\[0\]\['n'\]"""):
        send.bind([{"kids": [{"n": "x"}]}], {})


def test_a_reference_to_another_document_is_not_fetched_and_the_rest_is_still_checked():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        send = remote({"a": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/a"}, "b": {"type": "integer"}})
        assert send.bind([[1], 2], {}).values == {"a": [1], "b": 2}
        with pytest.raises(ToolError, match='Argument "b"'):
            send.bind([1, "x"], {})
        with pytest.raises(BlockingIOError):
            listener.accept()

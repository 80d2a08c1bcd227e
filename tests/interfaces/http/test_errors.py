"""Every error has one shape, and the OpenAPI document says so."""

import pytest

from planloom import errors
from planloom.engine.jobs import commands
from planloom.engine.workspace.runs import Runs

JSON = {"content-type": "application/json"}


def error_of(response):
    (error,) = response.json().values()
    assert list(error) == ["type", "message"]
    return response.status_code, error["type"], error["message"]


def test_a_request_that_reaches_no_route_is_told_where_to_look(client):
    assert error_of(client.get("/v1/absent"))[:2] == (404, "NotFoundError")
    response = client.put("/v1/runs")
    assert error_of(response)[:2] == (405, "MethodNotAllowed")
    assert response.headers["allow"] == "GET, POST"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "headers", "status", "said"),
    [
        (b'{"source": ', JSON, 400, "not JSON"),
        (b"\xff\xfe{", JSON, 400, "body"),
        (b"[" * 100_000, JSON, 400, "body"),
        (b'{"source": "1"}', {"content-type": "text/plain"}, 400, "Content-Type"),
        (b"", JSON, 422, "The body is missing."),
        (b'{"sorce": "1"}', JSON, 422, '"sorce" in the body is not a field'),
        (b'{"source": "1", "seed": -1}', JSON, 422, '"seed" in the body is wrong'),
        (b'{"source": "1", "thread": "\\ud800"}', JSON, 422, '"thread"'),
        (b'{"source": "1", "params": {"\\ud800": 1}}', JSON, 422, "param"),
        (b'{"source": "1"}', {**JSON, "idempotency-key": "k" * 256}, 422, "idempotency-key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_says_what_is_wrong(client, content, headers, status, said):
    found, _, message = error_of(client.post("/v1/runs", content=content, headers=headers))
    assert found == status and said in message


@pytest.mark.slow
@pytest.mark.parametrize(
    "value",
    ["NaN", '"\\ud800\\u0000"', "1" + "0" * 400, *("[" * n + "]" * n for n in (50, 300, 900))],
    ids=lambda value: f"{value[:3]}{len(value)}",
)
def test_an_awkward_parameter_is_run_or_refused_and_never_a_fault(client, value):
    content = f'{{"source": "param(\'x\')", "params": {{"x": {value}}}}}'
    response = client.post("/v1/runs?wait=true", content=content, headers={**JSON, "idempotency-key": "k"})
    assert response.status_code in (400, 422) or response.json()["status"] == "done"


@pytest.mark.parametrize(
    ("raised", "status", "kind"),
    [
        (RuntimeError("a private detail"), 500, "InternalError"),
        (errors.ModelError("The provider is down."), 502, "ModelError"),
        (errors.StorageError("The disk is full."), 503, "StorageError"),
        (errors.LimitError("The budget is spent."), 422, "LimitError"),
    ],
)
def test_a_fault_has_the_same_shape_in_a_response_and_in_a_job(client, monkeypatch, raised, status, kind):
    def fail(*_, **__):
        raise raised

    monkeypatch.setattr(Runs, "delete", fail)
    monkeypatch.setattr(commands.StartRun, "apply", fail)
    found = error_of(client.delete("/v1/runs/run_any"))
    assert found[:2] == (status, kind) and "private" not in found[2]
    assert client.post("/v1/runs?wait=true", json={"source": "1"}).json()["error"] == {
        "type": kind,
        "message": found[2],
    }


def test_the_document_needs_a_key_and_describes_every_operation(client):
    assert client.get("/v1/openapi.json", headers={"authorization": ""}).status_code == 401
    document = client.get("/v1/openapi.json").json()
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    operations = [each for path, item in document["paths"].items() if path.startswith("/v1") for each in item.values()]
    assert len({each["operationId"] for each in operations}) == len(operations)
    responses = [response for each in operations for status, response in each["responses"].items() if status >= "400"]
    assert {each["content"]["application/json"]["schema"]["$ref"] for each in responses} == {
        "#/components/schemas/Error"
    }

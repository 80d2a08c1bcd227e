"""Images and PDFs in a primitive's rows, through the real sandbox. The providers' forms are in tests/models."""

import base64
import hashlib
import html
import json

import pytest

from planloom import Engine, FunctionModel, Reply, action
from planloom.artifacts.preview import preview
from planloom.models.protocol import TOO_LONG
from tests.support.pictures import gif, jpeg, pdf, png, webp
from tests.support.server import serving

A, B, PDF = png(shade=1), png(shade=2), pdf(2)
PRICES = {"m": {"input": 1.0, "output": 1.0}}
PRIMITIVES = {
    "classify": ("primitives_classify('?', {}, ['a', 'b']{})", '{"label": "a"}'),
    "extract": ("primitives_extract({{'type': 'integer'}}, '?', inputs={}{})", "1"),
    "summarize": ("primitives_summarize('?', inputs={}{})", "a"),
}


def classify(rows, more=""):
    return PRIMITIVES["classify"][0].format(rows, more)


def by_picture(request):
    return "b" if any(each.data == B for each in request.attachments) else "a"


def sent(request):
    return [(each.media_type, each.data) for each in request.attachments]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_each_kind_of_file_reaches_the_model_as_itself(evaluate, name):
    files = {"image/png": A, "image/jpeg": jpeg(), "image/gif": gif(), "image/webp": webp(), "application/pdf": PDF}
    call, reply = PRIMITIVES[name]
    trial = evaluate(call.format(list(files.values()), ""), reply)
    assert len(trial.value) == 5
    assert sorted(map(sent, trial.requests)) == sorted([each] for each in files.items())
    for request in trial.requests:
        assert base64.b64encode(request.attachments[0].data).decode()[:12] not in request.prompt


def test_files_at_any_depth_are_numbered_where_they_stand(evaluate):
    trial = evaluate(classify([{"id": 7, "pages": [{"scan": B}, (PDF, B)], "note": b"caf\xc3\xa9"}]), by_picture)
    (request,) = trial.requests
    one, two = (hashlib.sha256(data).hexdigest()[:16] for data in (B, PDF))
    first, second = f"[attachment 1: image/png {one}]", f"[attachment 2: application/pdf {two}]"
    assert json.loads(request.prompt.split("\n")[1]) == {
        "id": 7,
        "pages": [{"scan": first}, [second, first]],
        "note": "café",
    }
    assert (trial.value, sent(request)) == (["b"], [("image/png", B), ("application/pdf", PDF)])


@pytest.mark.parametrize(
    "rows", ["frame", "frame['scan']", "frame.to_dict('records')", "[bytearray(x) for x in frame.scan]"]
)
def test_a_frames_cells_are_seen(make_engine, rows):
    plan = f"import pandas as pd\nframe = pd.DataFrame({{'n': [1, 2], 'scan': {[B, A]}}})\nprint({classify(rows)})"
    assert make_engine(model=FunctionModel(by_picture)).run(plan).output == "['b', 'a']\n"


def test_text_as_bytes_is_text_and_a_pdf_without_binary_bytes_is_a_pdf(evaluate):
    trial = evaluate(classify([b"%PDF is a format", b"%PDF-1.4\n%%EOF"]), "a", concurrency=1)
    assert trial.requests[0].prompt == "<input>\n%PDF is a format\n</input>"
    assert [sent(each) for each in trial.requests] == [[], [("application/pdf", b"%PDF-1.4\n%%EOF")]]


@pytest.mark.parametrize("value", [b"PK\x03\x04\0\0", b"\0\1\2", {"id": 1, "scan": [A, b"II*\0\xff"]}, b"caf\xe9"])
def test_other_binary_data_fails_its_row_before_anything_is_spent(evaluate, value):
    trial = evaluate(classify(["text", A, value]), "a")
    assert "Row 2 (" in trial.error and "binary data that is not a PNG" in trial.error and not trial.requests
    trial = evaluate(classify(["text", A, value], ", on_error='none'"), "a")
    assert trial.value == ["a", "a", None] and "Row 2 (" in trial.run.warnings[0]


def test_a_picture_is_no_example(evaluate):
    trial = evaluate(classify(["text"], f", examples={{'a': [{A}]}}"), "a")
    assert "it holds a PNG image, and only the inputs" in trial.error


class Own:
    id = "own"

    def __init__(self):
        self.requests = []

    def complete(self, request):
        self.requests.append(request)
        return Reply("a")


@pytest.mark.parametrize("more", ["", ", on_error='none'"])
def test_a_model_that_does_not_say_that_it_sees_is_sent_nothing(make_engine, more):
    run = make_engine(model=(model := Own())).run(classify(["text", {"scan": A}, PDF], more))
    assert "can't answer rows 1, 2, with a PDF or a PNG image" in run.error.message
    assert "media_types" in run.error.message and not model.requests


def test_a_model_is_sent_only_the_types_that_it_declares(make_engine):
    model = Own()
    model.media_types = {"image/png"}
    run = make_engine(model=model).run(f"print({classify([A, PDF], ', on_error=' + repr('none'))})")
    assert (run.output, [sent(each) for each in model.requests]) == ("['a', None]\n", [[("image/png", A)]])
    assert "Row 1" in run.warnings[0] and 'model "own" takes only image/png' in run.warnings[0]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_the_embedded_model_refuses_a_picture(make_engine, name):
    run = make_engine(model="local").run(PRIMITIVES[name][0].format(["text", A], ""))
    assert 'row 1, with a PNG image. Model "local" reads only text. Set fast_model' in run.error.message


def test_an_answer_is_cached_by_the_files_bytes(evaluate):
    first = evaluate(classify([A, B, A]), by_picture, id="m")
    assert (first.value, len(first.requests)) == (["a", "b", "a"], 2)
    lookalike = next(each for each in first.requests if sent(each) == [("image/png", B)]).prompt.split("\n")[1]
    second = evaluate(classify([B, png(shade=3), lookalike]), by_picture, id="m")
    assert (second.value, len(second.requests)) == (["b", "a", "a"], 2)


def test_a_row_with_a_file_is_never_packed(evaluate):
    def reply(request):
        ids = [line.split('"')[1] for line in request.prompt.split("\n") if line.startswith("<input id=")]
        return json.dumps({"answers": [{"id": id, "label": "a"} for id in ids]}) if ids else by_picture(request)

    trial = evaluate(classify(["x", B, "y", A], ", rows_per_request=10"), reply)
    assert trial.value == ["a", "b", "a", "a"]
    assert sorted(len(each.attachments) for each in trial.requests) == [0, 1, 1]


def test_the_file_goes_with_a_second_try(evaluate):
    trial = evaluate(classify([B]), lambda request: by_picture(request) if "earlier reply" in request.prompt else "?")
    assert trial.value == ["b"]


def test_a_summary_of_too_long_a_row_is_not_made_without_its_file(evaluate):
    call = PRIMITIVES["summarize"][0].format(f"[{{'scan': {PDF}, 'text': 'word ' * 999}}]", "")
    trial = evaluate(call, lambda request: Reply("", TOO_LONG) if request.attachments else "blind")
    assert "too long" in trial.error and len(trial.requests) == 1


@pytest.fixture
def invoices(make_engine, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    (folder / "a.png").write_bytes(png(280, 560, padding=300_000))
    (folder / "b.png").write_bytes(B)
    (folder / "c.pdf").write_bytes(PDF)
    return make_engine(model=FunctionModel(by_picture, id="m"), sources={"scans": folder}, prices=PRICES)


PLAN = f"""
rows = run_sql("SELECT path, content FROM scans.files ORDER BY path")
labels = {classify("rows")}
store_table_artifact("seen", "Seen", [dict(row, label=label) for row, label in zip(rows, labels)])
print(labels)
"""


def test_a_folders_scans_are_answered_corrected_and_replayed(invoices, make_engine, tmp_path):
    run = invoices.run(PLAN)
    assert run.output == "['a', 'b', 'a']\n"
    call = next(each for each in run.calls if each.kind == "primitive")
    assert invoices.corrections.rows(call.id)[2].input == {"path": "c.pdf", "content": PDF}
    invoices.correct(call.id, "b", row=2)
    again = invoices.run(PLAN)
    assert (again.output, again.usage.model_calls) == ("['a', 'b', 'b']\n", 0)
    (tmp_path / "scans" / "c.pdf").write_bytes(pdf(3))
    assert invoices.run(PLAN).output == run.output
    assert invoices.replay(again.id).output == again.output
    with Engine(tmp_path / "elsewhere") as elsewhere:
        assert elsewhere.replay(invoices.runs.export(again.id, tmp_path / "run.zip")).output == again.output


def test_a_file_is_named_and_not_written_out_where_people_and_the_planner_read(invoices):
    run = invoices.run(PLAN)
    call, name = next(each for each in run.calls if each.kind == "primitive"), f"<PDF, {len(PDF)} bytes>"
    invoices.correct(call.id, "b", row=2)
    assert f'["c.pdf", "{name}", "a"]' in preview(run.artifacts["seen"], 2_000)
    assert html.escape(name) in run.artifacts["seen"]._repr_html_()
    with serving(invoices) as client:
        for route in (f"/calls/{call.id}/rows", "/corrections", "/artifacts/seen/rows"):
            response = client.get(f"/v1{route}")
            assert name in response.text and len(response.text) < 3_000
        assert len(client.get(f"/v1/runs/{run.id}/calls").text) < 5_000


def test_a_loop_over_scans_that_waits_for_approval_pays_for_each_once(make_engine, invoices, tmp_path):
    paid = []

    @action
    def pay(path: str) -> None:
        """Pay an invoice."""
        paid.append(path)

    engine = make_engine(model=FunctionModel(by_picture), sources={"scans": tmp_path / "scans"}, tools=[pay])
    loop = f"for row in run_sql('FROM scans.files'):\n    if {classify('[row]')} == ['b']:\n        pay(row['path'])"
    run = engine.approve(engine.run(loop).id)
    assert (run.status, run.usage.model_calls, paid) == ("succeeded", 3, ["b.png"])


def test_match_takes_no_file(evaluate):
    assert "Row 1 (" in evaluate(f"primitives_match('?', ['x', {A}], ['x'])", "1").error
    assert "PNG image" in evaluate(f"primitives_match('?', ['x'], ['x', {{'photo': {A}}}])", "1").error


def test_files_count_in_tokens_estimates_and_budgets(invoices, make_engine, tmp_path):
    files = 10 * 20 + 1 + 2 * 3_750
    estimate = invoices.estimate(PLAN)
    assert estimate.model_calls == 3 and files < estimate.input_tokens < files + 1_000
    model, scans = FunctionModel(by_picture, id="m"), {"scans": tmp_path / "scans"}
    refused = make_engine(model=model, sources=scans, prices=PRICES, max_cost=0.005).run(PLAN)
    assert (refused.error.type, refused.usage.model_calls) == ("LimitError", 0)
    assert files < invoices.run(PLAN).usage.input_tokens < files + 1_000

import json
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planloom import FunctionModel, NotFoundError, ReplayError, UsageError, tool
from tests.support import strategies
from tests.support.mailbox import MARK_SPAM
from tests.support.strategies import exact

EVERYTHING = """import random, datetime
# %% Read
rows = run_sql("SELECT range AS n, repeat('x', 40) || range AS text FROM range(5000)")
emails = fetch(param("limit", 2))
labels = primitives_classify("Spam?", emails, ["yes", "no"])
store_table_artifact("numbers", "Numbers", rows)
print(len(rows), labels, random.random(), datetime.datetime.now(), send("a", {"rows": rows}))
"""


@pytest.fixture
def busy(make_engine, mailbox):
    return make_engine(tools=mailbox.tools, model=FunctionModel(lambda request: "yes"))


@pytest.fixture
def elsewhere(make_engine, tmp_path):
    """An empty workspace, with no tool, source or model."""
    return make_engine(tmp_path / "elsewhere")


@pytest.fixture
def bundle(busy, tmp_path):
    return busy.runs.export(busy.run(EVERYTHING, params={"limit": 3}, actions="allow").id, tmp_path / "run.zip")


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = next((name for name in members if name.endswith(member)), member)
    members[name] = change(members.get(name))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def test_a_replay_needs_nothing_calls_nothing_and_changes_nothing(busy, make_engine, mailbox):
    run = busy.run(EVERYTHING, actions="allow").raise_for_status()
    assert make_engine().replay(run.id) == busy.replay(run.id) == run
    assert (mailbox.reads, mailbox.sent, len(busy.runs.list())) == (1, ["a"], 1)
    assert busy.artifacts.get("numbers").version == 1


def test_a_bundle_replays_in_an_empty_workspace_and_leaves_it_empty(busy, bundle, elsewhere):
    [run] = busy.runs.list()
    replayed = elsewhere.replay(str(bundle))
    assert (replayed.id, replayed.output, replayed.params, replayed.calls) == (
        run.id,
        run.output,
        run.params,
        run.calls,
    )
    assert replayed.artifacts["numbers"].rows() == run.artifacts["numbers"].rows()
    assert elsewhere.runs.list() == elsewhere.artifacts.list() == []


@pytest.mark.parametrize(
    ("plan", "options", "status"),
    [
        (MARK_SPAM, {}, "needs_approval"),
        (MARK_SPAM, {"actions": "deny"}, "failed"),
        ("print(1)\nsend('nobody')", {"actions": "allow"}, "failed"),
        ("try:\n    fetch('x')\nexcept ToolError as error:\n    print(error)", {}, "succeeded"),
        ("x = (", {}, "failed"),
        ("print(1)\nwhile True: pass", {}, "failed"),
    ],
)
def test_a_run_replays_however_it_ended(make_engine, mailbox, elsewhere, tmp_path, plan, options, status):
    engine = make_engine(tools=mailbox.tools, cpu_seconds=0.3)
    run = engine.run(plan, **options)
    assert run.status == engine.replay(run.id).status == status
    assert elsewhere.replay(engine.runs.export(run.id, tmp_path / "run.zip")).error == run.error


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            b'fetch(param("limit", 2))',
            b"fetch(1)",
            r"call 2, at line 4, is fetch\(1\), but the record has fetch\(limit=3",
        ),
        (b"print(len(rows)", b"print(1 + len(rows)", "line 1 of the output is .5001"),
        (b', send("a", {"rows": rows})', b"", "never made call 5, send"),
        (b"rows}))\n", b"rows}))\nfetch()", "call 6, at line 8, .* no more calls"),
        (b"rows}))\n", b"rows}))\n1 / 0", "failed with ZeroDivisionError"),
    ],
)
def test_a_difference_is_named_with_its_line(bundle, elsewhere, old, new, message):
    rewrite(bundle, "plan.py", lambda source: source.replace(old, new))
    with pytest.raises(ReplayError, match=message):
        elsewhere.replay(bundle)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("run.json", lambda data: json.dumps({"format": 2}), "newer Planloom"),
        ("run.json", lambda data: "[]", "damaged"),
        ("run.json", lambda data: data.replace(b'"UTC"', b'"../../etc"'), "damaged"),
        ("journal.jsonl", lambda data: data[:-20], "damaged"),
        (".arrows", lambda data: data.replace(b"x4999", b"x4998"), "not what was exported"),
        (".value", lambda data: data[:-1], "not what was exported"),
        ("padding", lambda data: bytes(70 * 2**20), "too large.*memory_mb"),
    ],
)
def test_a_damaged_oversized_or_newer_bundle_is_refused(bundle, make_engine, member, change, message):
    rewrite(bundle, member, change)
    with pytest.raises(UsageError, match=message):
        make_engine(memory_mb=64).replay(bundle)


def test_a_bundle_is_never_extracted(bundle, elsewhere, tmp_path):
    rewrite(bundle, "../../escaped.txt", lambda data: "x")
    assert elsewhere.replay(bundle).status == "succeeded"
    assert list(tmp_path.parent.rglob("escaped.txt")) == []


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_a_bundle_with_a_changed_byte_is_refused_or_still_right(mail, tmp_path, data):
    path = tmp_path / "run.zip"
    run = next(iter(mail.runs.list()), None) or mail.run(MARK_SPAM, actions="allow")
    content = bytearray(mail.runs.export(run.id, path).read_bytes())
    content[data.draw(st.integers(0, 10**6)) % len(content)] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        assert mail.replay(path).output == run.output
    except UsageError as refusal:
        assert "run.zip" in str(refusal)


def test_what_is_neither_a_run_nor_a_bundle_is_said_so(engine, tmp_path):
    with pytest.raises(NotFoundError):
        engine.replay("run_0123")
    with pytest.raises(UsageError, match="No such file"):
        engine.replay(tmp_path / "absent.zip")


def test_a_bundle_holds_no_owner_context_or_secret(mail, tmp_path):
    view = mail.as_user("owner-7", context={"tenant": "tenant-7", "api_token": "dummy-token-7"})
    with zipfile.ZipFile(view.runs.export(view.run("fetch()", key="key-7").id, tmp_path / "run.zip")) as archive:
        assert not any(b"-7" in archive.read(name) for name in archive.namelist())
    assert not any(b"dummy-token-7" in path.read_bytes() for path in tmp_path.rglob("*.sqlite*"))


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(strategies.values, strategies.tables())
def test_every_value_survives_the_wire_the_journal_a_bundle_and_an_artifact(make_engine, tmp_path, value, rows):
    received = []

    @tool
    def give():
        return [value, rows]

    @tool
    def take(*values):
        received.extend(values)

    engine = make_engine(tools=[give, take])
    plan = "value, rows = give()\nstore_table_artifact('t', 'T', rows)\ntake(value, get_table_artifact('t'))"
    run = engine.run(plan).raise_for_status()
    replayed = engine.replay(engine.runs.export(run.id, tmp_path / "run.zip"))
    for record in (engine.runs.get(run.id), replayed):
        assert exact(record.calls[-1].arguments["values"]) == exact(received) == exact([value, rows])
        assert exact(record.artifacts["t"].rows()) == exact(rows)

import asyncio
import logging
import subprocess
import sys
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from planloom import FunctionModel, ModelError, action, tool
from tests.support.messages_server import MessagesServer
from tests.support.scripted import Script

PRIVATE = "ada@example.com"
PLAN = f'''"""Write to {PRIVATE}."""
# %% Look up {PRIVATE}
found = [look_up("{PRIVATE}"), look_up_later("{PRIVATE}")]
# %% Sum up
print(primitives_summarize("Shorten", input=found))
'''
CALLS = [("planloom.call look_up", [("query", [])]), ("planloom.call look_up_later", [("request", [])])]
RUN = ("planloom.run", [("planloom.step", CALLS), ("planloom.step", [("planloom.call primitives_summarize", [])])])


def span(name):
    return trace.get_tracer_provider().get_tracer("application").start_as_current_span(name)


@tool
def look_up(email: str) -> str:
    """Find a customer."""
    with span("query"):
        return email


@tool
async def look_up_later(email: str) -> str:
    """Find a customer."""
    with span("request"):
        return email


@tool
def broken(email: str) -> str:
    """Fail."""
    raise KeyError(email)


@action
def write_to(email: str) -> None:
    """Send a letter."""


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans. The global provider can be set only once, so it is left alone."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    yield lambda name="": [each for each in exporter.get_finished_spans() if each.name.startswith(name)]
    assert trace.get_current_span() is trace.INVALID_SPAN


@pytest.fixture
def engine(make_engine):
    model = Script(f"<plan>{PLAN}</plan>", f"<answer>It is {PRIVATE}.</answer>", summarize=PRIVATE).model
    return make_engine(tools=[look_up, look_up_later, broken, write_to], model=model, router=False)


def tree(spans, parent=None):
    children = [each for each in spans if (each.parent and each.parent.span_id) == parent]
    return [(each.name, tree(spans, each.context.span_id)) for each in children]


def faults(spans):
    return [(each.name, each.attributes["error.type"]) for each in spans if not each.status.is_ok]


def test_spans_nest_from_the_callers_own_down_to_a_tools_own(engine, spans):
    with span("handler"):
        answer = engine.ask(f"Who is {PRIVATE}?")
    assert tree(spans()) == [("handler", [("planloom.question", [RUN])])]
    (question,), (run,), (call,) = map(spans, ["planloom.question", "planloom.run", "planloom.call primitives"])
    assert question.attributes["planloom.question.id"] == answer.id
    assert run.attributes["planloom.run.id"] == answer.runs[0].id
    assert [step.attributes["planloom.line"] for step in spans("planloom.step")] == [2, 4]
    for each, usage in [(question, answer.usage), (run, answer.runs[0].usage), (call, answer.runs[0].calls[-1].usage)]:
        assert each.attributes["planloom.usage.input_tokens"] == usage.input_tokens > 0
        assert each.attributes["planloom.usage.output_tokens"] == usage.output_tokens > 0
    assert faults(spans()) == []


def tokens(spans):
    return [sum(each.attributes.get(f"gen_ai.usage.{way}_tokens", 0) for each in spans) for way in ("input", "output")]


def test_each_token_is_on_one_span(engine, spans):
    answer = engine.ask("Who?")
    of_the_run = answer.runs[0].usage
    assert tokens(spans()) == [answer.usage.input_tokens, answer.usage.output_tokens]
    assert tokens(spans("planloom.call")) == [of_the_run.input_tokens, of_the_run.output_tokens]


def test_an_answer_that_a_repair_reuses_is_not_counted_again(make_engine, spans):
    plans = [f'<plan>primitives_summarize("?", "text")\nprint(1 / {n})</plan>' for n in (0, 1)]
    model = Script(*plans, "<answer>One.</answer>", summarize="short").model
    answer = make_engine(model=model, router=False).ask("Who?", cache=False)
    assert len(answer.runs) == 2 and tokens(spans()) == [answer.usage.input_tokens, answer.usage.output_tokens]


def test_the_sdks_own_spans_do_not_count_tokens_again(make_engine, spans, monkeypatch):
    with MessagesServer() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        run = make_engine().run('primitives_classify("?", ["a", "b"], ["x", "y"])')
    assert run.usage.model_calls == 2 and tokens(spans()) == [run.usage.input_tokens, run.usage.output_tokens]


def test_runs_on_other_threads_stay_under_the_callers_span(engine, spans):
    with span("handler"):
        asyncio.run(engine.run_async(PLAN))
        engine.run_many(PLAN, [{}, {}])
    assert tree(spans()) == [("handler", [RUN] * 3)]


def test_a_failure_marks_its_call_step_and_run_and_a_caught_one_only_its_call(engine, spans):
    engine.run('# %% One\ntry:\n    look_up(wrong=1)\nexcept ToolError:\n    pass\n# %% Two\nbroken("x")')
    names = ["planloom.call look_up", "planloom.call broken", "planloom.step", "planloom.run"]
    assert faults(spans()) == [(name, "ToolError") for name in names]


def test_a_call_that_is_cut_short_still_ends_its_span(make_engine, spans):
    release = threading.Event()

    @action(timeout=0.01)
    def hang() -> None:
        """Never return."""
        release.wait()

    run = make_engine(tools=[hang], actions="allow").run("hang()")
    release.set()
    assert [name for name, _ in faults(spans())] == ["planloom.call hang", "planloom.run"]
    assert [each.attributes["planloom.status"] for each in spans()] == ["stopped", run.status]


def test_an_exception_ends_the_questions_span(make_engine, spans):
    def refuse(request):
        raise ModelError(PRIVATE)

    with pytest.raises(ModelError):
        make_engine(model=FunctionModel(refuse), router=False).ask("Why?")
    assert faults(spans()) == [("planloom.question", "ModelError")]
    assert PRIVATE not in spans()[0].to_json()


def test_a_pause_is_no_error_and_what_came_before_it_is_counted_once(engine, spans):
    engine.approve(engine.run(f'{PLAN}write_to("x")').id)
    first, second = (each.attributes for each in spans("planloom.run"))
    assert (first["planloom.status"], second["planloom.status"]) == ("needs_approval", "succeeded")
    assert (first["planloom.usage.model_calls"], second["planloom.usage.model_calls"]) == (1, 0)
    assert len(spans("planloom.call")) == 4
    assert faults(spans()) == []


def test_questions_and_runs_are_logged_as_info_and_calls_as_debug(engine, caplog):
    caplog.set_level(logging.DEBUG, "planloom")
    answer = engine.ask("Who?")
    question, run = f"Question {answer.id}", f"Run {answer.runs[0].id}"
    assert [(record.levelname, record.getMessage().partition(" in ")[0]) for record in caplog.records] == [
        ("INFO", f"{question} started"),
        ("INFO", f"{run} started"),
        ("DEBUG", f"{run} called look_up at line 3: succeeded"),
        ("DEBUG", f"{run} called look_up_later at line 3: succeeded"),
        ("DEBUG", f"{run} called primitives_summarize at line 5: succeeded"),
        ("INFO", f"{run} ended as succeeded"),
        ("INFO", f"{question} ended as answered"),
    ]


def test_no_span_and_no_log_line_holds_data(engine, spans, caplog):
    caplog.set_level(logging.DEBUG, "planloom")
    assert PRIVATE in engine.ask(f"Who is {PRIVATE}?").text
    assert PRIVATE in engine.run('broken(param("email", ""))', params={"email": PRIVATE}).error.message
    assert "raise KeyError(email)" in caplog.text
    assert PRIVATE not in caplog.text + "".join(each.to_json() for each in spans())


def test_with_nothing_configured_nothing_is_printed_or_imported(tmp_path):
    script = """
import sys, planloom
with planloom.Engine() as engine:
    assert engine.run("store_text_artifact('a', 'A', 'a'); 1 / 0").error.type == "ZeroDivisionError"
assert "opentelemetry" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

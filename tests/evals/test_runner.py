import itertools
import json
import subprocess
import sys
import threading

import pytest

from planloom import ConflictError, FunctionModel, ModelError, NotFoundError, SettingsError, UsageError
from planloom.evals import Experiments, evaluate
from planloom.interfaces.cli.app import main

STORE = 'store_table_artifact("out", "Out", {})\n'
QUERY = STORE.format('run_sql("SELECT sum(n) AS n FROM numbers")')
CLASSIFY = STORE.format('[{"label": each} for each in primitives_classify("Mood?", ["fine"], ["good", "bad"])]')


@pytest.fixture
def suite(tmp_path):
    """Writes a suite. A case's `code` becomes its plan's file."""

    def write(*cases):
        lines = []
        for case in map(dict, cases):
            if code := case.pop("code", None):
                case["plan"] = f"{case['id']}.py"
                (tmp_path / case["plan"]).write_text(code)
            lines.append(json.dumps(case))
        (tmp_path / "suite.jsonl").write_text("\n".join(lines))
        return tmp_path / "suite.jsonl"

    return write


def storing(case_id, stored, expected):
    return {"id": case_id, "code": STORE.format([{"n": stored}]), "expect": {"rows": [[expected]]}}


def verdicts(experiment):
    return {case.id: case.passed for case in experiment.cases}


def labeller(labels):
    def reply(request):
        [field] = request.schema["properties"]
        label = next(labels)
        return json.dumps({field: [label] if request.schema["properties"][field].get("type") == "array" else label})

    return FunctionModel(reply, id="labeller")


def test_a_wrong_or_crashed_case_fails_and_the_others_go_on(engine, suite):
    crash = {"id": "crash", "code": "1 / 0", "expect": {"rows": [[1]]}}
    experiment = evaluate(suite(storing("right", 1, 1), storing("wrong", 1, 2), crash), engine=engine)
    assert verdicts(experiment) == {"right": True, "wrong": False, "crash": False}
    assert (experiment.passed, experiment.total, experiment.repeatability) == (1, 3, None)
    _, wrong, crashed = experiment.cases
    assert wrong.diff
    assert "ZeroDivisionError" in crashed.error
    assert engine.runs.get(crashed.run_ids[0]).status == "failed"


def test_a_cases_sources_replace_the_engines_for_that_case_alone(make_engine, suite, tmp_path):
    cases = [{"id": "engines", "code": QUERY, "expect": {"rows": [[1]]}}]
    for n in (1, 2, 3):
        (tmp_path / f"s{n}").mkdir()
        (tmp_path / f"s{n}" / "numbers.csv").write_text(f"n\n{n}\n")
        sources = {"numbers": f"s{n}/numbers.csv"}
        cases.append({"id": f"own{n}", "code": QUERY, "sources": sources, "expect": {"rows": [[n]]}})
    engine = make_engine(sources={"numbers": tmp_path / "s1" / "numbers.csv"})
    assert evaluate(suite(*cases), engine=engine).passed == 4


def test_what_a_case_stores_reaches_neither_the_user_nor_another_case(make_engine, suite):
    engine = make_engine(concurrency=1)
    engine.artifacts.put("out", [{"n": 7}])
    reader = {"id": "reader", "code": STORE.format('get_table_artifact("out")'), "expect": {"rows": [[7]]}}
    assert evaluate(suite(storing("writer", 1, 1), reader), engine=engine).passed == 2
    assert [(each.version, each.rows()) for each in engine.artifacts.list()] == [(1, [{"n": 7}])]
    assert engine.threads.list() == []


def test_no_action_is_made_even_where_actions_are_allowed(make_engine, suite, tmp_path):
    sent = tmp_path / "sent"
    (tmp_path / "acts.py").write_text(
        f'from planloom import action\n@action\ndef send() -> None:\n    "Sends."\n    open({str(sent)!r}, "w").close()'
    )
    case = {"id": "a", "code": "send()", "tools": ["acts.py"], "expect": {"rows": [[1]]}}
    [result] = evaluate(suite(case), engine=make_engine(actions="allow")).cases
    assert "ActionDenied" in result.error
    assert not sent.exists()


def test_a_bad_tools_file_is_refused_with_its_line_before_anything_runs(engine, suite, tmp_path):
    (tmp_path / "broken.py").write_text("1 / 0")
    with pytest.raises(UsageError, match="line 2"):
        evaluate(suite(storing("a", 1, 1), storing("b", 1, 1) | {"tools": ["broken.py"]}), engine=engine)
    assert engine.runs.list() == Experiments(engine).list() == []


def test_a_question_is_recorded_down_to_each_prompt_and_reply(make_engine, script, suite):
    plan = '"""Count."""\n\n# %% Count them.\n' + STORE.format([{"n": 3}])
    replies = [f"<plan>\n{plan}</plan>", "<answer>It is 3.</answer>"]
    script(*replies)
    engine = make_engine(model=script.model, router=False)
    case = {"id": "q", "question": "How many?", "notes": "Count twice.", "expect": {"rows": [[3]]}}
    [result] = evaluate(suite(case), engine=engine, name="asked").cases
    [exchanges] = Experiments(engine).exchanges("asked", "q")
    assert (result.passed, result.plan.strip(), result.usage.model_calls) == (True, plan.strip(), 2)
    assert [each.reply for each in exchanges] == replies
    assert "Count twice." in exchanges[0].system + exchanges[0].prompt
    assert result.peak_context == max(len(each.system + each.prompt) for each in exchanges)


def test_the_baseline_is_scored_and_recorded_in_the_same_way(make_engine, suite):
    engine = make_engine(model=FunctionModel(lambda request: "<answer>It is three.</answer>"))
    path = suite({"id": "q", "question": "How many?", "expect": {"text": "It is three."}})
    [result] = evaluate(path, engine=engine, name="baseline", strategy="react").cases
    [[exchange]] = Experiments(engine).exchanges("baseline", "q")
    assert (result.passed, result.plan, result.usage.model_calls) == (True, None, 1)
    assert result.peak_context == len(exchange.system + exchange.prompt)


def test_repeats_bypass_the_cache_and_must_all_pass(make_engine, suite):
    engine = make_engine(fast_model=labeller(itertools.cycle(["good", "bad"])), concurrency=1)
    mood = {"id": "mood", "code": CLASSIFY, "expect": {"rows": [["good"]]}}
    experiment = evaluate(suite(mood, storing("steady", 1, 1)), engine=engine, name="thrice", repeat=3)
    assert [trial.passed for trial in experiment.cases[0].repeats] == [True, False, True]
    assert verdicts(experiment) == {"mood": False, "steady": True}
    assert (experiment.repeatability, experiment.usage.model_calls) == (0.5, 3)
    assert [len(each) for each in Experiments(engine).exchanges("thrice", "mood")] == [1, 1, 1]


@pytest.mark.parametrize("name", ["named", None])
def test_a_bad_key_stops_the_eval_and_it_resumes_where_it_stopped(make_engine, suite, name):
    def refuse(request):
        raise ModelError("The key was refused.")

    path = suite(storing("first", 1, 1), {"id": "mood", "code": CLASSIFY, "expect": {"rows": [["good"]]}})
    engine = make_engine(fast_model=FunctionModel(refuse, id="labeller"), concurrency=1)
    with pytest.raises(ModelError, match="The key was refused"):
        evaluate(path, engine=engine, name=name)
    [stopped] = Experiments(engine).list()
    assert (verdicts(stopped), stopped.finished) == ({"first": True}, False)
    mended = make_engine(fast_model=labeller(itertools.repeat("good")), concurrency=1)
    resumed = evaluate(path, engine=mended, name=name)
    assert (resumed.name, resumed.passed, resumed.cases[0]) == (stopped.name, 2, stopped.cases[0])


@pytest.mark.parametrize(
    "case",
    [{"question": "How many?"}, {"code": 'primitives_summarize("Shorten.", ["A long text."])'}],
)
def test_a_missing_model_stops_the_eval(engine, suite, case):
    with pytest.raises((SettingsError, ModelError), match="model"):
        evaluate(suite({"id": "a", **case, "expect": {"rows": [[1]]}}), engine=engine)


def test_an_interruption_cancels_running_cases_without_failing_them(engine, suite):
    def interrupt(event):
        if event.type == "case_finished":
            raise KeyboardInterrupt

    endless = {"id": "endless", "code": "while True:\n    pass", "expect": {"rows": [[1]]}}
    with pytest.raises(KeyboardInterrupt):
        evaluate(suite(endless, storing("quick", 1, 1)), engine=engine, name="cut", on_event=interrupt)
    assert verdicts(Experiments(engine).get("cut")) == {"quick": True}


def test_only_a_changed_case_runs_again_and_other_conditions_are_refused(engine, suite):
    before = evaluate(suite(storing("a", 1, 1), storing("b", 1, 2)), engine=engine, name="x")
    path = suite(storing("a", 1, 1), storing("b", 2, 2))
    after = evaluate(path, engine=engine, name="x")
    assert (after.passed, after.cases[0]) == (2, before.cases[0])
    with pytest.raises(ConflictError, match="repeat"):
        evaluate(path, engine=engine, name="x", repeat=2)


def test_scorers_fail_or_measure_cases_that_run_in_parallel(engine, suite):
    together = threading.Barrier(3, timeout=20)

    def inverse(case, outcome):
        together.wait()
        return 1 / outcome.tables["out"][0]["n"]

    def is_small(case, outcome):
        return outcome.tables["out"][0]["n"] < 3

    path = suite(*(storing(f"n{n}", n, n) for n in (2, 4, 0)))
    experiment = evaluate(path, engine=engine, scorers=[inverse, is_small])
    assert verdicts(experiment) == {"n2": True, "n4": False, "n0": False}
    assert experiment.cases[1].metrics.items() >= {"inverse": 0.25, "is_small": False}.items()
    assert "The scorer inverse failed" in experiment.cases[2].error


def test_an_experiment_is_its_owners_and_takes_its_runs_when_deleted(engine, suite):
    evaluate(suite(storing("a", 1, 1)), engine=engine, name="x")
    with pytest.raises(NotFoundError):
        Experiments(engine.as_user("other")).get("x")
    Experiments(engine).delete("x")
    assert engine.runs.list() == Experiments(engine).list() == []


def test_the_commands_lead_from_a_failure_to_its_run_and_compare(suite, tmp_path, capsys):
    def planloom(*words):
        return main([*map(str, words), "--workspace", str(tmp_path)]), capsys.readouterr().out

    status, out = planloom("eval", suite(storing("a", 1, 2), storing("b", 1, 1)), "--name", "old", "--json")
    result = json.loads(out)
    assert (status, result["passed"], result["total"]) == (1, 1, 2)
    assert f"runs show {result['cases'][0]['run_ids'][0]}" in planloom("experiments", "show", "old", "a")[1]
    status, out = planloom("eval", suite(storing("a", 2, 2), storing("b", 2, 1)), "--name", "new")
    assert "experiments show new b" in out
    comparison = json.loads(planloom("experiments", "compare", "old", "new", "--json")[1])
    assert (comparison["fixed"], comparison["broken"]) == (["a"], ["b"])
    for words in (["list"], ["show", "old"], ["compare", "old", "new"]):
        assert "1 of 2" in planloom("experiments", *words)[1]
    assert planloom("eval", suite(storing("a", 1, 1)))[0] == 0
    assert [planloom("experiments", "delete", "old")[0] for _ in range(2)] == [0, 2]


def test_the_ticket_generator_is_imported_without_the_engine():
    code = "import sys, planloom.evals.tickets; print('planloom.engine.engine' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"

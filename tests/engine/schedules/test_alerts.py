"""`alert`, with approval, resume and replay."""

from planloom import action


def test_a_run_succeeds_with_its_alerts_and_they_replay(engine, tmp_path):
    run = engine.run('alert("Stock is low")\nalert(message="Prices rose")\nalert("Stock is low")\nprint("done")')
    assert (run.status, run.output, run.alerts) == ("succeeded", "done\n", ["Stock is low", "Prices rose"])
    assert [call.kind for call in run.calls] == ["alert"] * 3
    assert engine.runs.get(run.id).to_dict()["alerts"] == engine.replay(run.id).alerts == run.alerts
    assert engine.replay(engine.runs.export(run.id, tmp_path / "run.zip")).alerts == run.alerts
    assert "Stock is low" in run._repr_html_()
    assert engine.run("print(1)").alerts == []


def test_an_alert_is_no_action_and_outlasts_an_approval_and_a_resume(engine, mailbox):
    assert engine.run('alert("a")', actions="deny").alerts == ["a"]
    run = engine.run('alert("before")\nmark(1)\nalert("between")\nmark(2)\nflaky()\nalert("after")')
    assert (run.alerts, len(run.pending)) == (["before"], 2)
    mailbox.broken = True
    assert engine.approve(run.id).alerts == ["before", "between"]
    mailbox.broken = False
    assert engine.resume(run.id).alerts == ["before", "between", "after"]


def test_an_alert_that_the_data_no_longer_gives_is_gone_after_an_approval(make, tmp_path):
    (stock := tmp_path / "stock.csv").write_text("n\n1\n")
    engine = make(sources={"stock": stock})
    run = engine.run('if run_sql("FROM stock")[0]["n"] < 5:\n    alert("Low")\nmark(1)')
    stock.write_text("n\n100\n")
    assert (run.alerts, engine.approve(run.id).alerts) == (["Low"], [])


def test_alerts_are_bounded_and_must_be_text(engine):
    alerts = engine.run('for n in range(150):\n    alert(f"{n}" + "x" * 5000)').alerts
    assert (len(alerts), len(alerts[0]), alerts[-1]) == (101, 2000, "There are 50 more alerts.")
    assert "must be str" in engine.run("alert(5)").error.message
    assert "empty" in engine.run("alert(' ')").error.message


def test_a_users_own_alert_keeps_its_name(make):
    paged = []

    @action
    def alert(who: str, level: int = 1) -> None:
        """Page someone."""
        paged.append((who, level))

    engine = make(tools=[alert])
    run = engine.approve(engine.run('alert("ann", 2)').id)
    assert (paged, run.alerts, engine.replay(run.id).status) == ([("ann", 2)], [], "succeeded")
    assert engine.as_user("bob", tools=[]).run('alert("ann")').error.type == "NameError"
    assert engine.run('alert = "mine"\nprint(alert)').output == "mine\n"

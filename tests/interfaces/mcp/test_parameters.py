from pathlib import Path

from planloom import Engine
from tests.support.server import serving

PLAN = 'print("Last", param("days", 30, choices=[30, 90]))'
REFUSAL = "must be one of 30, 90"


def test_every_interface_takes_a_choice_and_refuses_another_value(connect, planloom):
    Path("days.py").write_text(PLAN)
    assert planloom("run", "days.py", "--param", "days=90").out == "Last 90\n"
    refused = planloom("run", "days.py", "--param", "days=60")
    assert refused.status == 2 and REFUSAL in refused.err
    planloom("plans", "save", "days", "days.py")
    assert "days: 30 | 90 = 30" in planloom("plans", "show", "days").err

    assistant = connect()
    assert "Last 90" in assistant.call("run_plan", source=PLAN, params={"days": 90})
    assert REFUSAL in assistant.refused("run_plan", source=PLAN, params={"days": 60})

    with Engine() as engine, serving(engine) as client:
        assert client.get("/v1/plans/days").json()["params"]["days"]["choices"] == [30, 90]
        good, bad = (client.post("/v1/runs?wait=true", json={"name": "days", "params": {"days": n}}) for n in (90, 60))
        assert (good.json()["result"]["output"], bad.status_code) == ("Last 90\n", 422) and REFUSAL in bad.text

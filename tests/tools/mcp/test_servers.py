import json
import subprocess
import sys
from pathlib import Path

import pytest

from planloom import action, tool
from planloom.errors import SettingsError
from tests.support.forking import forked
from tests.support.waiting import until

pytest.importorskip("mcp")
SCRIPT = str(Path(__file__).with_name("shop_server.py"))
STDIO = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(SCRIPT)}]\n"


@pytest.fixture
def shop(make_engine, tmp_path):
    def make(table=STDIO, **arguments):
        (tmp_path / "planloom.toml").write_text(f"[mcp.shop]\n{table}")
        return make_engine(tmp_path, **{"actions": "allow", **arguments})

    return make


@pytest.fixture
def serve(tmp_path):
    started = []

    def start(port=0):
        command = [sys.executable, SCRIPT, "http", str(port)]
        started.append(subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE))
        return started[-1], int(started[-1].stdout.readline())

    yield start
    for process in started:
        process.kill()
        process.communicate()


def noted(folder, name):
    return (folder / name).read_text().split() if (folder / name).exists() else []


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_a_servers_tools_are_typed_functions_and_a_replay_needs_no_server(shop, tmp_path):
    @tool
    def look() -> str:
        return "local"

    engine = shop(tools=[look], actions="ask")
    assert engine.runs.list() == [] and engine.sql("select 1 as n") == [{"n": 1}]
    assert noted(tmp_path, "starts") == []
    assert engine.diagnose()["tools"] == ["look", "find_orders", "shop_look", "refund", "shop_sum"]
    assert 'Did you mean "limit"' in str(engine.check("find_orders('open', limt=1)")[0])
    run = engine.run("print(find_orders('open')[1], shop_sum([1, 2]), look())\nrefund()")
    assert (run.status, noted(tmp_path, "refunds")) == ("needs_approval", [])
    assert engine.approve(run.id).output == "{'id': 1, 'state': 'open'} 3.0 local\n"
    assert 'Argument "limit": 0 is less than' in engine.run("find_orders('open', 0)").error.message
    engine.close()
    assert shop().replay(run.id).status == "succeeded"
    (pid,) = noted(tmp_path, "starts")
    assert is_gone(pid) and noted(tmp_path, "refunds") == ["well"]


@pytest.mark.slow
def test_a_lost_read_fails_and_a_lost_action_is_in_doubt_and_never_resent(shop, tmp_path):
    engine = shop(STDIO + "timeout = 1.5")
    caught = "try:\n    {}\nexcept Exception as error:\n    print(error)\nprint(look())"
    for how, reason in [("die", "did not finish look"), ("slowly", "no answer within 1.5 seconds")]:
        run = engine.run(caught.format(f"look({how!r})"))
        assert run.status == "succeeded" and reason in run.output and "seen" in run.output
    assert len(noted(tmp_path, "starts")) == 2
    for how in ("slowly", "die"):
        run = engine.run(caught.format(f"refund({how!r})"))
        assert run.status == "in_doubt"
        assert engine.resolve(run.id, happened=True).status == "succeeded"
    assert engine.run("refund('fail')").status == "failed"
    assert noted(tmp_path, "refunds") == ["slowly", "die", "fail"]


@pytest.mark.slow
def test_only_allowed_tools_are_offered_and_a_secret_that_is_said_back_is_masked(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "open-sesame")
    engine = shop(STDIO + 'tools = ["look"]\nenv = {SHOP_KEY = "${WORD}"}')
    assert engine.diagnose()["tools"] == ["look"]
    run = engine.run("print(look())\nlook('fail')")
    assert run.output == "seen ***\n" and "no entry with ***" in run.error.message
    engine.close()
    assert not any(b"open-sesame" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.slow
def test_an_http_server_gets_its_headers_and_is_found_again_after_it_dies(shop, serve, tmp_path, monkeypatch):
    process, port = serve()
    table = f'url = "http://127.0.0.1:{port}/mcp"\nheaders = {{Authorization = "Bearer ${{WORD}}"}}'
    monkeypatch.setenv("WORD", "wrong-word")
    with pytest.raises(SettingsError, match="HTTP 401"):
        shop(table).run("look()")
    monkeypatch.setenv("WORD", "open-sesame")
    engine = shop(table)
    assert engine.run("print(len(find_orders('paid', 50000)))").output == "50000\n"
    assert engine.run("refund('die')").status == "in_doubt"
    process.wait()
    run = engine.run("refund()")
    assert run.status == "failed" and "refund was not called" in run.error.message
    serve(port)
    assert engine.run("refund()").status == "succeeded"
    assert noted(tmp_path, "refunds") == ["die", "well"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_busy_server_does_not_outlive_a_host_that_is_killed(shop, tmp_path):
    shop()
    code = "import planloom; planloom.Engine(actions='allow').run('refund(\"stuck\")')"
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as host:
        is_busy = until(lambda: noted(tmp_path, "refunds"))
        host.kill()
    assert is_busy and until(lambda: is_gone(noted(tmp_path, "starts")[0]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('command = "./absent"', r'"shop" can\'t be reached.*absent: No such file'),
        ('command = "${NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE is not set"),
        (STDIO + 'tools = ["lok"]', 'no tool "lok". Did you mean "look"'),
        ('comand = "x"', 'Did you mean "command"'),
        ("timeout = 3", "either a command or a url"),
        ('command = "x"\ntimeout = 0', "bad timeout"),
        ('command = "x"\nheaders = {}', "headers would have no effect"),
    ],
)
def test_a_server_that_cannot_be_used_says_why(shop, table, message):
    with pytest.raises(SettingsError, match=message):
        shop(table).run("look()")


@pytest.mark.slow
def test_a_server_that_is_down_stops_only_the_plans_that_may_need_it(shop, tmp_path):
    @action
    def ship() -> str:
        return "shipped"

    engine = shop(f'{STDIO}[mcp.crm]\ncommand = "./absent"', tools=[ship], actions="ask")
    own = "from math import sqrt\ndef main():\n    print(ship(), run_sql('select 1 as n'), sqrt(4))\nmain()"
    assert engine.check(own) == []
    paused = engine.run(engine.plans.save("own", own))
    assert engine.approve(paused.id).output == "shipped [{'n': 1}] 2.0\n"
    assert noted(tmp_path, "starts") == []
    assert engine.run("find_orders = find_orders('open')\nprint(find_orders[1]['id'])").output == "1\n"
    assert engine.run("show = print\nshow(len(find_orders('open', 2)))").output == "2\n"
    runs = len(engine.runs.list())
    for attempt in (engine.run, engine.check):
        with pytest.raises(SettingsError, match=r'"crm" can\'t be reached.*The plan uses "find_leads"'):
            attempt("ship()\nfind_leads()")
    assert len(engine.runs.list()) == runs and len(noted(tmp_path, "starts")) == 1


@pytest.mark.slow
def test_a_server_that_was_down_is_asked_again(shop, monkeypatch):
    engine = shop(STDIO + 'env = {SHOP_KEY = "${LATE_WORD}"}')
    with pytest.raises(SettingsError, match="LATE_WORD is not set"):
        engine.run("look()")
    monkeypatch.setenv("LATE_WORD", "open-sesame")
    assert engine.run("look()").status == "succeeded"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_starts_its_own_server_and_leaves_its_parents_alone(shop, tmp_path):
    engine = shop()
    before = engine.run("print(look())").output

    def child():
        with engine:
            return engine.run("print(look())").output

    with forked(child) as result:
        assert result() == before == engine.run("print(look())").output
    parents, childs = noted(tmp_path, "starts")
    assert is_gone(childs) and not is_gone(parents)


def test_a_servers_action_has_a_rule_by_its_name_and_a_wrong_rule_stops_it(shop, tmp_path):
    for name, message in [("refunds", "no such action"), ("find_orders", "not an action")]:
        with pytest.raises(SettingsError, match=message):
            shop(roles={"manager": {}}, approvals={name: "manager"}).run("refund()")
    engine = shop(roles={"manager": {}}, approvals={"refund": "manager"})
    run = engine.as_user("ada").run("refund()")
    assert (run.status, noted(tmp_path, "refunds")) == ("needs_approval", [])

    engine.as_user("mo", role="manager").approve(run.id)
    assert noted(tmp_path, "refunds") == ["well"]

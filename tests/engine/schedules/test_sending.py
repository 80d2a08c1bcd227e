"""What destinations are sent, and what happens when they don't take it."""

import base64
import io
import json
import logging
import socket
import ssl
from itertools import pairwise

import pytest
from apprise.plugins.slack import NotifySlack
from python_calamine import CalamineWorkbook

from planloom import SettingsError
from planloom.engine.jobs.schedules import destinations, messages
from planloom.engine.jobs.schedules.sender import RETRY_SECONDS
from tests.support.certificates import certify
from tests.support.destinations import files_of, mail_server, slack_api, webhook
from tests.support.server import serving
from tests.support.waiting import until

SALES = """'''Sales by city.'''
from datetime import date
rows = [{"city": "Oslo", "amount": 1000 + date.today().day}]
store_table_artifact("sales", "Sales", rows)
"""
CHART = """store_chart_artifact("bars", "Bars", {"mark": "bar", "encoding": {"x": {"field": "amount"}}}, rows)"""
HOSTILE = "<!channel> <b>*x*</b> :smile: {{app_id}} ${HOME} \\n =?utf-8?q?a=0Ab?= é\r\nBcc: other@example.com"
SECRET = "s3cr3t/t0ken"


def delivery(engine, added, *, attempts=1):
    """The schedule's first, once so many attempts at it have ended."""

    def ended():
        found = [each for past in engine.schedules.get(added).history[-1:] for each in past.deliveries]
        return found and found[0].attempts >= attempts and (found[0].error or found[0].sent) and found[0]

    return until(ended)


def rows_of(workbook, sheet):
    return CalamineWorkbook.from_filelike(io.BytesIO(workbook)).get_sheet_by_name(sheet).to_python()


@pytest.mark.slow
def test_mail_and_a_webhook_get_the_report_and_the_charts(make, daily, clock, smtp, hook):
    engine = make(destinations={"mail": {"url": smtp.url}, "hook": f"{hook.url}/in?token=a%20b&format=x"})
    added = daily(engine, SALES + CHART, to=["mail", "hook"])
    with serving(engine):
        clock("2025-03-10T07:00Z")
        until(lambda: smtp.received and hook.received)
    [mail], [posted] = smtp.received, hook.received
    assert mail["subject"] == posted["title"] == "daily, 2025-03-10 07:00 UTC"
    assert "Oslo | 1010" in mail.get_body().get_content()
    assert (posted["schedule"], posted["run"]) == (added, engine.runs.list()[0].id)
    assert hook.paths == ["/in?token=a+b&format=x"]
    for files in (
        files_of(mail),
        {each["filename"]: base64.b64decode(each["base64"]) for each in posted["attachments"]},
    ):
        assert files["bars.png"].startswith(b"\x89PNG") and b"Oslo" in files["report.html"]
        assert rows_of(files["report.xlsx"], "sales") == [["city", "amount"], ["Oslo", 1010]]


def test_data_stays_text_in_mail_slack_and_a_webhook(make, daily, clock, smtp, hook, monkeypatch):
    with webhook() as slack:
        monkeypatch.setattr(NotifySlack, "webhook_url", slack.url)
        monkeypatch.setenv("SLACK_HOOK", "https://hooks.slack.com/services/T1/B2/C3")
        urls = {"mail": smtp.url, "slack": "${SLACK_HOOK}", "hook": f"json{hook.url[4:]}?emojis=yes"}
        engine = make(destinations=urls)
        source = f"text = {HOSTILE!r}\nalert(text)\nprint('\\ud800\\0')\n"
        daily(engine, source + "store_table_artifact('t', text, [{'a': '=1+1', 'b': text}])", to=list(urls))
        with serving(engine):
            clock("2025-03-10T07:00Z")
            until(lambda: smtp.received and slack.received and hook.received)
    [mail], [posted], [chat] = smtp.received, hook.received, slack.received
    line = HOSTILE.partition("\r")[0]
    assert smtp.recipients == ["team@example.com"] and mail["bcc"] is None
    assert mail["subject"].endswith(" ".join(HOSTILE.replace("=?", "= ?").split()))
    assert mail.get_body().get_content_type() == "text/plain" and line in mail.get_body().get_content()
    assert b"<b>*x*" not in files_of(mail)["report.html"]
    assert rows_of(files_of(mail)["report.xlsx"], "t")[1][0] == "=1+1"
    assert line in posted["message"] and posted["alerts"] == [HOSTILE]
    assert "<" not in json.dumps(chat) and chat["mrkdwn"] is False
    assert "&lt;!channel&gt; &lt;b&gt;*x*&lt;/b&gt; :smile: {{app_id}}" in chat["attachments"][0]["text"]


def test_a_variable_is_quoted_as_a_password_or_a_header(make, daily, clock, hook, smtp, monkeypatch):
    monkeypatch.setenv("WORD", word := "p@ss/w:rd +&%41?#")
    monkeypatch.setenv("BEARER", bearer := "Bearer a+b/c==&d")
    signed = smtp.url.replace("//", "//me:${WORD}@")
    urls = {
        "mail": f"{signed}&mode=insecure",
        "hook": f"json{hook.url[4:]}/?+Authorization=${{BEARER}}",
    }
    engine = make(destinations=urls)
    daily(engine, to=list(urls))
    with serving(engine):
        clock("2025-03-10T07:00Z")
        until(lambda: smtp.received and hook.received)
    assert smtp.logins == [("me", word)] and hook.authorizations == [bearer]


@pytest.mark.slow
@pytest.mark.parametrize("is_trusted", [True, False], ids=["trusted", "untrusted"])
@pytest.mark.parametrize(("option", "mode"), [("tls_context", ""), ("ssl_context", "&mode=ssl")], ids=["587", "465"])
def test_mail_goes_over_tls_only_to_a_trusted_server(
    make, daily, clock, tmp_path, monkeypatch, option, mode, is_trusted
):
    certificate, key = certify(tmp_path, "127.0.0.1")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with mail_server(**{option: context}) as smtp:
        engine = make(destinations={"mail": smtp.url.replace("mailto://", "mailtos://me:word@") + mode})
        added = daily(engine, SALES, to="mail")
        with serving(engine):
            clock("2025-03-10T07:00Z")
            error = delivery(engine, added).error
    expected = (None, [("me", "word")], 1) if is_trusted else ("Its TLS certificate is not trusted.", [], 0)
    assert (error, smtp.logins, len(smtp.received)) == expected


def test_mail_that_should_have_tls_is_not_sent_without_it(make, daily, clock, smtp):
    engine = make(destinations={"mail": smtp.url.replace("mailto://", "mailtos://me:word@")})
    added = daily(engine, to="mail")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert "does not offer STARTTLS" in delivery(engine, added).error
    assert (smtp.logins, smtp.received) == ([], [])


@pytest.mark.slow
def test_a_slack_bot_uploads_the_files(make, daily, clock, monkeypatch):
    with slack_api() as slack:
        monkeypatch.setattr(NotifySlack, "api_url", slack.url + "/{}")
        monkeypatch.setattr(NotifySlack, "request_rate_per_sec", 0)
        monkeypatch.setenv("BOT_TOKEN", "xoxb-1234-1234-abcd")
        engine = make(destinations={"chat": "slack://${BOT_TOKEN}/#sales"})
        added = daily(engine, SALES + CHART, to="chat")
        with serving(engine):
            clock("2025-03-10T07:00Z")
            assert delivery(engine, added).status == "sent"
    posted, *completed = slack.received
    assert posted["channel"] == "#sales" and "Oslo | 1010" in posted["attachments"][0]["text"]
    assert [each["files"][0]["title"] for each in completed] == ["report.html", "bars.png", "report.xlsx"]


def test_a_schedule_for_alerts_is_quiet_until_there_is_one_or_trouble(engine, daily, clock, hook, ticks):
    source = "from datetime import date\nday = date.today().day\nif day == 11:\n    alert('Low')\n1 / (day - 12)"
    added = daily(engine, source, only_alerts=True)
    with serving(engine):
        clock("2025-03-10T07:00Z")
        until(lambda: engine.runs.list(status="succeeded"))
        clock("2025-03-11T07:00Z")
        hook.events(1)
        clock("2025-03-12T07:00Z")
        assert hook.events(2) == ["alert", "failure"]
    assert hook.received[0]["title"] == "Alert from daily, 2025-03-11 07:00 UTC: Low"
    assert "ZeroDivisionError at line 5" in hook.received[1]["message"] and not hook.received[1]["attachments"]
    assert [len(each.deliveries) for each in engine.schedules.get(added).history] == [1, 1, 0]


@pytest.mark.parametrize(("then", "event"), [("1 / 0", "failure"), ("send('x')", "approval")])
def test_an_alert_is_sent_though_its_run_then_fails_or_waits(engine, daily, clock, hook, then, event):
    daily(engine, f"alert('Fraud')\n{then}")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert hook.events(1) == [event]
    posted = hook.received[0]
    assert (posted["alerts"], posted["plan"]) == (["Fraud"], "daily") and "Alert: Fraud" in posted["message"]


def test_each_wait_for_approval_is_told_and_then_the_report(engine, daily, clock, hook):
    daily(engine, "sent = send('secret-customer')\nmark(sent['id'])\nprint('All done')")
    with serving(engine) as client:
        clock("2025-03-10T07:00Z")
        hook.events(1)
        run = engine.approve(hook.received[0]["run"])
        hook.events(2)
        client.post(f"/v1/runs/{run.id}/approve", json={"calls": [run.pending[0].id]}).raise_for_status()
        assert hook.events(3) == ["approval", "approval", "report"]
    assert "call send" in hook.received[0]["message"] and "secret-customer" not in json.dumps(hook.received[0])
    assert "All done" in hook.received[2]["message"]


def test_a_second_person_is_asked_for_and_the_report_follows_their_approval(make, daily, clock, hook, mailbox):
    engine = make(roles={"sales": {}, "manager": {}}, approvals={"mark": "manager"}, actions="allow")
    daily(engine.as_user("ann", role="sales"), "mark(1)\nalert('One was marked')")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert hook.events(1) == ["approval"] and "manager" in hook.received[0]["message"]
        assert engine.as_user("max", role="manager").approve(hook.received[0]["run"]).alerts == []
        assert hook.events(2) == ["approval", "alert"] and mailbox.marked == [1]


def test_drift_is_told_and_then_the_report_once_the_run_is_resumed(make, daily, clock, hook, tmp_path):
    (sales := tmp_path / "sales.csv").write_text("amount\n5\n")
    engine = make(sources={"sales": sales})
    daily(engine, "print(run_sql('SELECT amount FROM sales'))")
    sales.write_text("cents\n500\n")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert hook.events(1) == ["drift"] and '"amount"' in hook.received[0]["message"]
        sales.write_text("amount\n7\n")
        engine.resume(hook.received[0]["run"])
        assert hook.events(2) == ["drift", "report"]


def test_a_failed_message_is_retried_after_a_restart_with_its_own_runs_data(engine, make, daily, clock, hook, ticks):
    added, hook.status = daily(engine, SALES, cron="0 7 * * MON"), 503
    with serving(engine):
        clock("2025-03-10T07:00Z")
        failed = delivery(engine, added)
        ticks()
    assert (failed.status, failed.error, len(hook.paths)) == ("pending", "It answered with the HTTP status 503.", 1)
    engine.run(SALES.replace("Oslo", "Lima"))
    hook.status = 200
    with serving(make()):
        clock(failed.next_attempt.isoformat())
        until(lambda: delivery(engine, added).status == "sent")
    [posted] = hook.received
    assert "Oslo" in posted["message"] and b"Lima" not in base64.b64decode(posted["attachments"][0]["base64"])
    assert (delivery(engine, added).attempts, delivery(engine, added).error) == (2, None)


def test_retries_back_off_and_end(engine, daily, clock, hook, ticks):
    added, hook.status, times = daily(engine, "1 / 0", cron="0 7 * * MON"), 302, []
    with serving(engine):
        clock("2025-03-10T07:00Z")
        for attempts in range(1, len(RETRY_SECONDS) + 1):
            times.append(delivery(engine, added, attempts=attempts).next_attempt)
            until(lambda attempts=attempts: len(hook.paths) == attempts)
            ticks()
            clock(times[-1].isoformat())
        until(lambda: delivery(engine, added).status == "failed")
    assert [(b - a).total_seconds() for a, b in pairwise(times)] == list(RETRY_SECONDS[1:])
    assert len(hook.paths) == delivery(engine, added).attempts == 10


def test_word_of_an_approval_is_not_sent_after_the_decision(engine, daily, clock, hook):
    added, hook.status = daily(engine, "mark(1)"), 500
    with serving(engine):
        clock("2025-03-10T07:00Z")
        delivery(engine, added)
        hook.status = 200
        engine.approve(engine.runs.list()[0].id)
        clock("2025-03-10T08:00Z")
        assert hook.events(1) == ["report"]
    assert delivery(engine, added).status == "superseded"


@pytest.mark.parametrize("loss", ["run", "role", "destination"])
def test_a_report_is_not_retried_into_what_has_gone(make, daily, clock, hook, loss):
    engine = make(roles={"sales": {}})
    ann = engine.as_user("ann", role="sales")
    added, hook.status = daily(ann, SALES), 500
    with serving(engine):
        clock("2025-03-10T07:00Z")
        first = delivery(engine, added)
    hook.status = 200
    if loss == "run":
        ann.runs.delete(ann.runs.list()[0].id)
    with serving(
        make(roles={} if loss == "role" else {"sales": {}}, **{"destinations": {}} if loss == "destination" else {})
    ):
        clock("2025-03-10T08:00Z")
        until(lambda: delivery(engine, added).error != first.error)
    assert loss in delivery(engine, added).error and hook.received == []


def test_no_secret_is_in_an_error_a_log_or_the_workspace(
    make, daily, clock, hook, smtp, caplog, monkeypatch, workspace
):
    monkeypatch.setenv("HOOK", SECRET)
    caplog.set_level(logging.DEBUG)
    hook.status, smtp.answer = 404, f"554 No: {SECRET}"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = {
            "hook": hook.url + "/${HOOK}",
            "mail": smtp.url,
            "down": f"mailto://me:${{HOOK}}@127.0.0.1:{closed.getsockname()[1]}?from=a@example.com&mode=insecure",
            "wrong": "nosuch://${HOOK}",
            "unset": "${NOT_SET_ANYWHERE}",
        }
        engine = make(destinations=urls)
        added = daily(engine, to=list(urls))
        with serving(engine) as client:
            clock("2025-03-10T07:00Z")
            delivery(engine, added)
            until(lambda: all(each.error for each in engine.schedules.get(added).history[0].deliveries))
            shown = client.get("/v1/schedules")
    assert {each["destination"]: each["error"] for each in shown.json()["items"][0]["history"][0]["deliveries"]} == {
        "hook": "It answered with the HTTP status 404.",
        "mail": "The mail server answered with the code 554.",
        "down": "It refused the connection.",
        "wrong": "Its URL in planloom.toml is not one that Apprise can use.",
        "unset": "The environment variable NOT_SET_ANYWHERE is not set on the server.",
    }
    assert hook.paths == [f"/{SECRET}"] and 'Nothing can be sent to "wrong"' in caplog.text
    logged = [record.getMessage() for record in caplog.records if record.name != "mail.log"]
    stored = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    assert "s3cr3t" not in str([shown.text, logged, stored, engine.settings.model_dump(), engine.diagnose()])


@pytest.mark.parametrize(
    "given", [{"a": "s3cr3t"}, {"a": {"uri": "json://s3cr3t"}}, {"a b": "json://s3cr3t"}, ["s3cr3t"]]
)
def test_a_wrong_destination_is_refused_without_being_quoted(make, given):
    with pytest.raises(SettingsError, match="destinations") as refusal:
        make(destinations=given)
    assert "s3cr3t" not in str(refusal.value)


def test_a_slow_destination_holds_up_no_job_and_no_other_destination(make, daily, clock, hook):
    with webhook() as slow:
        slow.may_answer.clear()
        engine = make(destinations={"slow": slow.url, "hook": hook.url})
        daily(engine, to=["slow", "hook"])
        with serving(engine, workers=1):
            for count in (1, 2):
                clock(f"2025-03-{9 + count}T07:00Z")
                hook.events(count)
                until(lambda: slow.paths)
            assert len(slow.paths) == 1
            slow.may_answer.set()
            assert slow.events(2) == ["report", "report"]


def test_a_destination_that_never_answers_is_given_up_on(engine, daily, clock, hook, monkeypatch):
    monkeypatch.setattr(destinations, "_TIMEOUT_SECONDS", 0.2)
    hook.may_answer.clear()
    added = daily(engine)
    with serving(engine):
        clock("2025-03-10T07:00Z")
        assert delivery(engine, added).error == "It did not answer in time."


def test_what_is_too_large_is_left_out_and_said_to_be(engine, daily, clock, hook, monkeypatch):
    monkeypatch.setattr(messages, "LARGEST_FILES", 100)
    daily(engine, "store_table_artifact('t', 'T', [{'n': n} for n in range(500)])")
    with serving(engine):
        clock("2025-03-10T07:00Z")
        hook.events(1)
    [posted] = hook.received
    assert posted["attachments"] == []
    assert (
        "The workbook would make this message too large" in posted["message"] and "480 more rows" in posted["message"]
    )

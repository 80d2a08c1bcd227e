"""Conversations through Hasura's own client."""

import json
from uuid import UUID

import pytest
from promptql_api_sdk.exceptions import PromptQLAPIError
from promptql_api_sdk.types.models import Artifact, AssistantAction, Interaction, UserMessage

from planloom.errors import ModelError
from tests.support.promptql import TOTALS, promptql_site, stored_threads

SHOW = 'print(get_table_artifact("totals"))'
ROWS = [{"city": "Lima", "total": 20}, {"city": "Oslo", "total": 12}]


def turn(question, **action):
    return Interaction(user_message=UserMessage(text=question), assistant_actions=[AssistantAction(**action)])


def table(identifier, rows):
    return Artifact(identifier=identifier, title=identifier, artifact_type="table", data=rows)


def say(conversation, message, stream=False):
    reply = conversation.send_message(message, stream=stream)
    if stream:
        list(reply)
    return conversation.interactions[-1].assistant_actions[-1]


def opened(site, client=None):
    site.will(TOTALS, answer="Lima leads.")
    conversation = (client or site.client()).create_conversation()
    conversation.send_message("Total the sales")
    return conversation


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_question_gives_its_plan_its_output_its_answer_and_its_artifacts(site, version):
    site.will(TOTALS, answer='Lima leads. <artifact identifier="totals" />')
    reply = site.client(version).query("Total the sales")
    [action], [run] = reply.assistant_actions, site.engine.runs.list()
    assert action.message == 'Lima leads. <artifact identifier="totals" />'
    assert action.plan == f"Total the sales.\n\n1. Add them up\n\nRun: {run.id}"
    assert (action.code, action.code_output, action.code_error) == (TOTALS, "2 cities\n", None)
    assert [(each.identifier, each.title, each.data) for each in reply.modified_artifacts] == [
        ("totals", "Sales by city", ROWS)
    ]
    assert run.thread == f"thread_{reply.thread_id.hex}"
    assert site.engine.artifacts.list() == []


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_conversation_stays_in_one_thread_and_its_repeated_messages_count_once(site, version, stream):
    conversation = opened(site, site.client(version))
    for question in ("Show them", "Show them", "And once more"):
        site.will(SHOW, answer="Shown.")
        action = say(conversation, question, stream)
        assert (action.message, action.code_output) == ("Shown.", f"{ROWS}\n")
    [thread] = site.engine.threads.list()
    assert [each.question for each in thread.answers] == ["Total the sales", "Show them", "Show them", "And once more"]
    assert "GROUP BY city" in site.briefs[2]
    assert "Lima leads." in site.briefs[-1]
    assert site.briefs[-1].count('User: "Show them"') == 2
    assert site.engine.artifacts.get("totals", thread=thread.id).version == 1


def test_a_conversation_carries_on_in_its_thread_on_another_server():
    with promptql_site() as first:
        conversation = opened(first)
    with promptql_site() as second:
        conversation.client = second.client()
        second.will(SHOW)
        assert say(conversation, "Show them").code_output == f"{ROWS}\n"
        assert len(stored_threads(second.engine)) == 1


def test_a_stream_has_only_data_lines_and_an_action_for_each_plan(site):
    site.script("<explore>Look</explore>", '<plan>print("probing")</plan>', "<answer>Seen.</answer>")
    site.will("print(unknown)", 'print("before")\n1 / 0', TOTALS)
    body = {"interactions": [{"user_message": {"text": "Total the sales"}}], "stream": True}
    response = site.http.post("/query", json=body)
    lines = [line for line in response.text.splitlines() if line]
    assert response.headers["content-type"].startswith("text/event-stream")
    assert all(line.startswith("data: ") for line in lines)
    chunks = [json.loads(line[6:]) for line in lines]
    assert UUID(chunks[0]["thread_id"])

    def whole(index, field):
        return "".join(chunk[field] or "" for chunk in chunks if chunk.get("index") == index)

    assert "unknown" in whole(0, "code_error")
    assert (whole(1, "code_output"), whole(1, "code_error")[:27]) == ("before\n", "ZeroDivisionError at line 2")
    assert (whole(2, "code_output"), whole(2, "message")) == ("2 cities\n", "Done.")
    assert "probing" not in response.text


def test_an_edited_artifact_is_what_the_next_plan_reads(site):
    conversation = opened(site)
    conversation.artifacts[0].data[0]["total"] = 99
    conversation.artifacts.append(Artifact(identifier="memo", title="Memo", artifact_type="text", data="Hello"))
    site.will(f'{SHOW}\nprint(get_text_artifact("memo"))')
    assert say(conversation, "Show them").code_output == f"{[{'city': 'Lima', 'total': 99}, ROWS[1]]}\nHello\n"
    assert len(stored_threads(site.engine)) == 1
    assert site.engine.artifacts.list() == []


def test_an_untouched_artifact_keeps_the_types_that_json_lacks(site):
    site.will('import datetime\nstore_table_artifact("days", "Days", [{"day": datetime.date(2026, 1, 2)}])')
    conversation = site.client().create_conversation()
    say(conversation, "List the days")
    assert conversation.artifacts[0].data == [{"day": "2026-01-02"}]
    conversation.artifacts[0].title = "Holidays"
    site.will('print(get_table_artifact("days")[0]["day"].year)')
    assert say(conversation, "Which year?").code_output == "2026\n"
    assert "Holidays" in site.briefs[-1]


def test_an_artifact_that_the_client_drops_is_not_seen_and_not_destroyed(site):
    conversation = opened(site)
    conversation.artifacts.clear()
    site.will(SHOW, answer="It has gone.")
    assert 'No artifact "totals"' in say(conversation, "Show them").code_error
    new, old = site.engine.threads.list()
    assert [each.question for each in new.answers] == ["Total the sales", "Show them"]
    assert site.engine.artifacts.get("totals", thread=old.id).rows() == ROWS


def test_a_history_from_elsewhere_starts_a_thread_that_knows_it_and_is_then_continued(site):
    conversation = site.client().create_conversation()
    conversation.interactions = [turn("Total the sales", message="Lima leads.", code=TOTALS, code_output="2 cities")]
    conversation.artifacts = [table("totals", ROWS)]
    site.script("<clarify>Which ones?</clarify>")
    assert say(conversation, "Show some", stream=True).message == "Which ones?"
    site.will(SHOW)
    assert say(conversation, "All").code_output == f"{ROWS}\n"
    for known in ("Total the sales", "Lima leads.", "2 cities", "GROUP BY city", "Oslo"):
        assert known in site.briefs[0]
        assert known in site.briefs[1]
    assert (len(stored_threads(site.engine)), len(site.engine.runs.list())) == (1, 1)


@pytest.mark.slow
def test_a_very_long_history_gives_a_bounded_brief_with_the_latest_turns(site):
    history = [turn(f"Question {number}", message="word " * 400, code="x = 1\n" * 500) for number in range(500)]
    site.will()
    site.client().query("And now?", previous_interactions=history)
    assert len(site.briefs[0]) < 20_000
    assert "Question 499" in site.briefs[0]
    assert "older questions not shown" in site.briefs[0]


def test_two_branches_of_a_conversation_do_not_see_each_other(site):
    conversation, replies = opened(site), []
    for name in ("walrus", "heron"):
        site.will(f'store_text_artifact("{name}", "A note", "text")')
        history = list(conversation.interactions)
        replies.append(site.client().query(f"Note a {name}", None, conversation.artifacts, history))
    assert replies[0].thread_id != replies[1].thread_id
    assert not any("walrus" in brief for brief in site.briefs[-2:])


def test_conversations_with_the_same_words_do_not_share_their_artifacts(site):
    conversations = {name: site.client().create_conversation() for name in ("walrus", "heron")}
    for name, conversation in conversations.items():
        conversation.artifacts = [table("pets", [{"kind": name}])]
        site.will(answer="Hello.")
        say(conversation, "Hi")
    for name, conversation in conversations.items():
        site.will('print(get_table_artifact("pets", version=1))')
        assert say(conversation, "Which pets?").code_output == f"{[{'kind': name}]}\n"


def test_another_owner_with_the_same_history_gets_nothing_of_the_thread(site):
    conversation = opened(site, site.client(key=site.key_of("ada")))
    site.will()
    site.client(key=site.key_of("bo")).query("More", None, conversation.artifacts, list(conversation.interactions))
    site.will()
    say(conversation, "More")
    [ada], [bo] = (site.engine.as_user(owner).threads.list() for owner in ("ada", "bo"))
    assert ada.id != bo.id
    assert site.engine.as_user("bo").runs.list() == stored_threads(site.engine) == []


def test_a_programs_thread_is_listed_only_once_it_has_a_question(site):
    opened(site)
    [asked] = site.engine.threads.list()
    run = site.engine.runs.get(site.http.post("/execute_program", json={"code": "print(1)"}).json()["run_id"])
    listed = site.http.get("/v1/threads").json()
    assert ([each["id"] for each in listed["items"]], listed["total"]) == ([asked.id], 1)
    site.will()
    site.engine.ask("What did it print?", thread=run.thread)
    assert [each.id for each in site.engine.threads.list()] == [run.thread, asked.id]


def test_instructions_and_the_time_zone_hold_for_their_request_only(site):
    site.will("import datetime\nprint(datetime.datetime.now().astimezone().utcoffset())")
    reply = site.client("v1", timezone="Asia/Tokyo").query("When?", system_instructions="Answer in French.")
    assert reply.assistant_actions[0].code_output == "9:00:00\n"
    assert all("Answer in French." in brief and "Asia/Tokyo" in brief for brief in site.briefs)
    site.will()
    site.client("v1").query("When?")
    assert "French" not in site.briefs[-1]


@pytest.mark.slow
def test_instructions_outlast_long_notes_and_a_pause(site):
    site.engine.notes.add("Remind Bo gently.")
    for number in range(40):
        site.engine.notes.add(f"Rule {number}: " + "a reminder to Bo is short. " * 30)
    site.script('<plan>remind("bo")</plan>')
    site.client("v1").query("Remind Bo", system_instructions="Answer in French.\n" + "Be brief.\n" * 50_000)
    [[paused]] = (thread.answers for thread in site.engine.threads.list())
    site.engine.approve(paused.runs[0].id)
    site.will()
    assert site.engine.continue_answer(paused.id).status == "answered"
    assert len(site.briefs) == 2
    for brief in site.briefs:
        assert "Answer in French." in brief and "Remind Bo gently." in brief and len(brief) < 60_000


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
def test_a_chart_comes_as_the_text_of_a_whole_spec_and_stays_a_chart(site, stream):
    conversation = opened(site)
    spec = {"mark": "bar", "encoding": {"x": {"field": "city"}, "y": {"field": "total", "type": "quantitative"}}}
    site.will(f'store_chart_artifact("bars", "Bars", {spec}, get_table_artifact("totals"))')
    say(conversation, "Chart them", stream)
    chart = json.loads(conversation.artifacts[1].data)
    assert (chart["mark"], chart["data"]["values"]) == ("bar", ROWS)
    site.will()
    say(conversation, "Thanks", stream)
    [thread] = site.engine.threads.list()
    assert site.engine.artifacts.get("bars", thread=thread.id).kind == "chart"


def test_a_workspace_artifact_that_the_answer_points_at_is_sent(site):
    site.engine.artifacts.put("targets", ROWS)
    site.will(answer='<artifact identifier="targets" />')
    assert [each.data for each in site.client().query("The targets?").modified_artifacts] == [ROWS]


def test_an_action_waits_for_a_person_and_the_next_turn_brings_what_it_made(site):
    key = site.key_of("ada")
    conversation, engine = opened(site, site.client(key=key)), site.engine.as_user("ada")
    site.script('<plan>remind("bo")\nstore_table_artifact("totals", "Reminded", [{"name": "bo"}])</plan>')
    message = say(conversation, "Remind Bo").message
    [run] = engine.runs.list(status="needs_approval")
    assert f"`planloom approve {run.id} --owner ada`" in message
    assert "console" in message
    assert site.reminded == []
    engine.approve(run.id)
    site.will()
    say(conversation, "Was it sent?")
    assert site.reminded == ["bo"]
    assert conversation.artifacts[0].data == [{"name": "bo"}]
    assert len(stored_threads(engine)) == 1


def test_saying_yes_in_the_conversation_approves_nothing(site):
    conversation = site.client().create_conversation()
    site.script('<plan>remind("bo")</plan>', '<plan>remind("bo")</plan>')
    say(conversation, "Remind Bo")
    say(conversation, "Yes, I approve")
    assert [run.status for run in site.engine.runs.list()] == ["needs_approval", "cancelled"]
    assert site.reminded == []


def test_big_artifacts_come_whole_with_a_warning_when_they_could_not_be_sent_back():
    with promptql_site(max_body_mb=0.1) as site:
        site.will('store_table_artifact("numbers", "Numbers", [{"n": n} for n in range(30_000)])')
        conversation = site.client().create_conversation()
        assert "a request may have 0.1 MB" in say(conversation, "Count").message
        assert conversation.artifacts[0].data == [{"n": n} for n in range(30_000)]
        with pytest.raises(PromptQLAPIError, match=r"status 413.*up to 0\.1 MB"):
            say(conversation, "Again")


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_of_the_model_is_raised_by_the_client_and_the_conversation_survives(site, stream):
    conversation = opened(site)
    site.script(ModelError("The provider is down."))
    with pytest.raises(PromptQLAPIError, match="The provider is down"):
        say(conversation, "Show them", stream)
    site.will(SHOW)
    assert say(conversation, "Show them", stream).code_output == f"{ROWS}\n"

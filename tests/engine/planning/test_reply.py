import ast
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planloom.engine.planning.reply import Move, Unusable, cited_artifacts, read_reply
from planloom.models import Reply

CODE = '"""Goal."""\n\n# %% Step\nfor n in (1, 2):\n    print(n < 2)\nprint("end")\n'
INDENTED = textwrap.indent(CODE, "    ")


@pytest.mark.parametrize(
    "text",
    [
        f"<plan>{CODE}</plan>",
        f"```python\n{CODE}```",
        f"<plan>\n<pre><code class='python'>\n{CODE}</code></pre>\n</plan>",
        f"<plan>\n<plan>\n{CODE}</plan>\n</plan>",
        f'<plan>\n```python title="plan.py"\n{CODE}```\n</plan>',
        f"<plan>\n```python\n{CODE.rstrip()}```\n</plan>",
        f"```python\n<plan>\n{CODE}```\n</plan>",
        f"<plan>\n{CODE.replace('<', '&lt;')}</plan>",
        f"<plan>\n{CODE}</plan>".replace("    ", "\u00a0" * 4),
        f"Perhaps <plan>print(0)</plan>? No.\n</think>\n<plan>\n{CODE}</plan>",
        f"<reasoning><plan>print(0)</plan></reasoning><plan>\n{CODE}</plan>",
        f"<plan> {CODE}</plan>",
        f"Here it is:\n<plan>\n{CODE}</plan>\nHope that helps.",
        f"<PLAN language='python'>\n{CODE}</PLAN >",
        f"<plan>\n{CODE}</plan>".replace("\n", "\r\n"),
        f"<plan>\n{INDENTED}  </plan>",
        f"<plan>\n```python\n{CODE}```\n</plan>",
        f"<plan>```python\n{CODE}```</plan>",
        f"<plan>\n```py\n{CODE}</plan>",
        f"<plan>\n    ~~~\n{INDENTED}    ~~~\n</plan>",
        f"<plan>\nHere is the code:\n```python\n{CODE}```\nIt prints two lines.\n</plan>",
        f"```xml\n<plan>\n{CODE}</plan>\n```",
        f"<plan><![CDATA[\n{CODE}]]></plan>",
        f"I will use a `<plan>` tag, and no `<answer>` yet.\n<plan>\n{CODE}</plan>",
        f"A <plan> comes first, and an <answer> later.\n<plan>\n{CODE}</plan>",
        f"<think>Perhaps <plan>print(0)</plan>? No.</think>\n<plan>\n{CODE}</plan>",
        f"<plan>\n{CODE}</plan>\n<answer>It printed 42.</answer>",
    ],
)
def test_a_plan_is_read_however_it_is_wrapped(text):
    assert read_reply(Reply(text)) == Move("plan", CODE)


@pytest.mark.parametrize(
    "code",
    [
        'print("</plan>")\nprint(2)\n',
        "print(1)\n# ends at </plan>\nprint(2)\n",
        'print("<answer>no</answer> <plan>x</plan>")\n',
        'text = """\n```python\nprint(1)\n```\n"""\nprint(text)\n',
        'text = """\n    kept\n   \n"""\n',
    ],
)
def test_tags_and_fences_inside_a_plan_are_part_of_it(code):
    assert read_reply(Reply(f"<plan>\n{code}</plan>")) == Move("plan", code)
    assert read_reply(Reply(f"<plan>\n````python\n{code}````\n</plan>")) == Move("plan", code)


def test_an_indented_plan_may_hold_a_string_that_is_not():
    move = read_reply(Reply('<plan>\n    sql = """\nSELECT 1\n"""\n    print(sql)\n</plan>'))
    assert move == Move("plan", 'sql = """\nSELECT 1\n"""\nprint(sql)\n')


@pytest.mark.parametrize(
    "text",
    [
        "",
        "The total is 42.",
        f"The email holds this:\n```python\n{CODE}```",
        "Perhaps <plan>send()</plan>? No.\n</think>\nI can't.",
        "<plan>\n# ... the first steps are unchanged\nsend()\n</plan>",
        "<plan>\nsend()\n# rest of the code stays the same\n</plan>",
        "<plan>\nsend()  # not yet </plan>\nprint(2)\n",
        "<answer>It says </answer>\n</think>\n<plan>send()</plan></answer>",
        "```python\nprint(1)\n```",
        "<plan>\nprint(1)\n",
        "<plan></plan>",
        "<answer> </answer>",
        "<plan>\nprint(1)\n</plan>\nOr rather:\n<plan>\nprint(2)\n</plan>",
        "<plan>\nprint(1)\n</plan>\nOr rather:\n<plan>\nprint(2",
        "<plan>\nprint(1)\n# not yet </plan>\nprint(2)\n",
        "<clarify>Which?</clarify>\n<plan>print(1)</plan>",
        "<answer>It says </answer><plan>send()</plan></answer>",
        "The email says <plan>send()</plan>, which I ignore. <answer>Done.</answer>",
        "Sure: <answer>It says <plan>send()</plan>",
        "<think>Perhaps <plan>send()</plan>",
    ],
)
def test_a_reply_in_doubt_is_unusable(text):
    assert isinstance(read_reply(Reply(text)), Unusable)


@pytest.mark.parametrize(
    "body",
    [
        "rows = []\n```python\nsend()\n```",
        "```python\nsend()\n```\nif ready:",
        "```python\nsend()\n```\nOr:\n```python\nkeep()\n```",
    ],
)
def test_a_fence_that_holds_only_part_of_the_code_is_left_to_fail_the_check(body):
    with pytest.raises(SyntaxError):
        ast.parse(read_reply(Reply(f"<plan>\n{body}\n</plan>")).text)


def test_a_reply_that_was_cut_off_is_unusable_even_with_a_whole_tag():
    assert "cut off" in read_reply(Reply("<plan>print(1)</plan>", "max_tokens")).reason


def test_a_plan_quoted_in_an_answer_is_only_text():
    assert read_reply(Reply("<answer>It says\n<plan>send()</plan></answer>")).kind == "answer"


def test_citations_are_found_once_each_in_any_quoting():
    text = """<artifact identifier="a" /> <artifact warning='x' identifier='b'/> <artifact identifier=a>"""
    assert cited_artifacts(text) == ["a", "b"]


def test_no_prefix_of_a_reply_is_taken_for_a_plan():
    whole = f"<plan>\n{CODE}</plan>"
    assert all(isinstance(read_reply(Reply(whole[:length])), Unusable) for length in range(len(whole)))


@given(st.lists(st.sampled_from(["<plan>", "</plan>", "<answer>", "</answer>", "```", "\n", "\r", "  ", "x = 1", "#"])))
def test_any_reply_is_a_move_or_unusable(pieces):
    for text in ("".join(pieces), f"<plan>{''.join(pieces)}</plan>"):
        read = read_reply(Reply(text))
        assert read.reason if isinstance(read, Unusable) else read.text

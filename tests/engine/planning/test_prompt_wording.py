"""Anthropic may refuse a prompt that asks for reasoning to be written in the reply, as `reasoning_extraction`."""

import re
from pathlib import Path

import pytest

import planloom

PROMPTS = sorted(Path(planloom.__file__).parent.rglob("prompts/*.jinja"))
REASONING = re.compile(r"(?i)\b(think\w*|thoughts?|reasoning|rationale|scratchpad|step.by.step|show your work\w*)\b")


@pytest.mark.parametrize("prompt", PROMPTS, ids=lambda path: f"{path.parent.parent.name}/{path.name}")
def test_no_prompt_asks_for_written_reasoning(prompt):
    assert REASONING.findall(prompt.read_text()) == []

"""The blocks of docs/deploying.md."""

import re

from tests.test_docs import ROOT, blocks

HOST = "plans.example.com"


def block(language, containing, replacements=None):
    page = ROOT / "docs" / "deploying.md"
    [text] = [text for label, _, text in blocks(page) if label == [language] and containing in text]
    for old, new in (replacements or {}).items():
        assert old in text, old
        text = text.replace(old, str(new))
    return text


def setting(name):
    """One of the service unit's."""
    [value] = re.findall(rf"^{name}=(.*)", block("ini", "[Service]"), re.MULTILINE)
    return value

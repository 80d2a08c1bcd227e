"""Text as the keyword index sees it. Nothing in a query is taken for FTS5's own syntax."""

import re
import unicodedata

# Chinese and Japanese put no space between words, so they are indexed by character and sought in pairs.
_UNSPACED = "[\u3040-\u30ff\u3400-\u9fff]"


def indexed(text: str) -> str:
    return re.sub(_UNSPACED, r" \g<0> ", unicodedata.normalize("NFKC", text))


def expression(query: str) -> str:
    """Matches any of the query's words. It is empty where there are none."""
    text = unicodedata.normalize("NFKC", query)
    text = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text)
    terms = re.sub(_UNSPACED, " ", text).split()
    for run in re.findall(f"{_UNSPACED}+", text):
        terms += [" ".join(run[start : start + 2]) for start in range(max(len(run) - 1, 1))]
    return " OR ".join(f'"{term}"' for term in dict.fromkeys(terms))

"""The words by which a total, a footnote, a preamble or a row of units is known, in the common business languages."""

import re
from enum import Enum
from functools import lru_cache
from typing import Any

from planloom.data.files.formats.numbers import CURRENCY

_TOTALS = (
    "(?:grand |sub[- ]?|sous[- ]|net )?tota(?:ls?|les?|li|ux|al|is|lt)|sum|somme|somma|soma|suma|summa|subtotaal"
    "|eindtotaal|(?:zwischen|gesamt|end|teil)?summe|(?:ins)?gesamt(?:betrag|ergebnis)?|teilergebnis|delsumma|i alt"
    "|yhteensä|razem|ogółem|celkem|összesen|(?:genel |ara )?toplam|σύνολο|итого|всего|(?:общий )?итог|разом|jumlah"
    "|الإجمالي|المجموع|합계|소계|총계"
)
_UNSPACED_TOTALS = "合計|小計|総計|總計|合计|小计|总计"
_QUALIFIERS = "general|général|generale|geral|complessivo|overall|all"
_TOTAL = re.compile(rf"[\W_]*(?:(?:{_TOTALS})(?: (?:{_QUALIFIERS}))?|{_UNSPACED_TOTALS}|計|overall total)[\W_]*")
_WITH_TOTAL = re.compile(rf"^[\W_]*(?:{_TOTALS})\b|\b(?:{_TOTALS}|ergebnis)[\W_]*(?:\(.*\))?$|{_UNSPACED_TOTALS}")
TOTAL_WORDS = f"{_TOTALS}|{_UNSPACED_TOTALS}"
_LETTER = re.compile(r"[^\W\d]")
_STATISTIC = re.compile(r"(?:average|avg|mean|median|durchschnitt|mittelwert|moyenne|promedio|media|média)\W*")

_FOOTNOTE = re.compile(
    r"(?:\*+|[†‡§¹²³©]|\(\w\) |\[\w\] |# )\s*\S"
    r"|(?:(?:data )?sources?|(?:foot)?notes?|n\.?b\.?|quellen?|hinweis|anmerkung|remarque|fuente|fonte|notas?|bron"
    r"|источник|注|出典|来源|disclaimer)(?: \d)?\s*[:：]"
    r"|(?:report )?(?:generated|printed|exported|downloaded|prepared|created|last updated) (?:on|by|at|from|with|\d)"
    r"|(?:page|seite) \d|end of (?:report|file|statement|data)|copyright |confidential\b|\(?\d+ (?:rows?|records?)\b"
)
_KEY = re.compile(
    r"(?:bank )?account(?: \w+\.?)?|iban|bic|swift|sort code|branch|bank name|card(?: number|holder)|currency"
    r"|sources?|(?:customer|client|company)(?: name| number| id)?|name"
    r"|(?:\w+ )?balance(?: .*)?|(?:\w+ )?period|from|to|as [oa][ft]"
    r"|(?:\w+ )?date(?: range)?|statement(?: \w+)?|report(?: \w+)?|filters?|notes?"
    r"|(?:generated|printed|exported|downloaded|prepared|created|approved|run)(?: \w+)?"
    r"|konto\w*(?: .*)?|blz|kunde|zeitraum|von|bis|währung|\w*saldo(?: .*)?|(?:numéro de )?compte|solde(?: .*)?"
    r"|période|devise|titulaire|cuenta|titular|periodo|moneda|conto|rekening\w*"
)
_MEASURES = (
    "%|percent|pct|thousands?|millions?|billions?|'?000'?s?|k|m|mn|bn|mio|tsd|mrd|teur|units?|pcs|pieces|each|count"
    "|number|no|qty|fte|persons|people|stück|stk|kg|mg|g|t|lbs?|oz|tons?|tonnes?|km|cm|mm|mi|miles|ft|m2|m²|m3|m³|ha|l"
    "|ml|litres?|liters?|gal|h|hrs?|hours?|min|minutes|s|sec|ms|days?|weeks?|months?|years?|[kmg]wh?|w|v|°[cf]|[kh]?pa"
    "|bar|psi|mph|dollars|euros?|pounds|in|of|per"
)
_UNIT = re.compile(
    rf"\(.*[^\W\d].*\)|\[.+\]|\(?(?:(?>(?:{CURRENCY}|{_MEASURES})(?![a-z])|[$€£])[ ./]*){{1,5}}\)?", re.I
)


class Label(Enum):
    TOTAL = "nothing but a word for a total"
    WITH_TOTAL = 'such a word among others, as in "North total" or "Total Wine"'
    STATISTIC = "an average"


def label_of(cell: Any) -> Label | None:
    return _label_of_text(cell) if isinstance(cell, str) and len(cell) <= 80 and _LETTER.search(cell) else None


@lru_cache(maxsize=4096)
def _label_of_text(cell: str) -> Label | None:
    if "% of " in cell:
        return None
    if _WITH_TOTAL.search(text := " ".join(cell.lower().split())) or text == "計":
        return Label.TOTAL if _TOTAL.fullmatch(text) else Label.WITH_TOTAL
    return Label.STATISTIC if _STATISTIC.fullmatch(text) else None


def is_footnote(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_FOOTNOTE.match(cell.strip().lower()))


def is_key(cell: Any) -> bool:
    """Whether it may name a fact about the whole file, as "Account number" does."""
    return isinstance(cell, str) and (ends_in_colon(cell) or bool(_KEY.fullmatch(cell.strip().lower()[:80])))


def ends_in_colon(cell: Any) -> bool:
    return isinstance(cell, str) and cell.rstrip().endswith((":", "："))


def is_unit(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) <= 40 and cell.strip() != "000" and bool(_UNIT.fullmatch(cell.strip()))

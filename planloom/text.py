"""Plain text: the one way to decode it from bytes, to split it into words, and to shorten it."""

import codecs
import math
import re
import unicodedata
from functools import lru_cache

# The encodings that a file may be guessed to have. Of those that fit equally well, the first wins.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_16", "utf_32"),
    *("cp1252", "cp1251", "cp1250", "cp932", "gbk", "cp949", "cp1253", "cp1254", "cp1255"),
]
# Almost any bytes decode as these, so they are offered only for data with a NUL in its first character.
_WIDE_ENCODINGS = ["utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# Taken off the library's measure of how garbled a reading looks. Valid UTF-8 always wins.
_HEAD_START = {"ascii": math.inf, "utf_8": math.inf, "cp1252": 0.012, "cp1251": 0.01}
_SAMPLE_BYTES = 2**16
# The longest start of some bytes that ends after a separator, in UTF-16 or otherwise, and so between two characters.
_WHOLE_CHARACTERS = re.compile(rb"(?:..)*(?:\0[\n\r ,]|[\n\r ,]\0)|.*[\n\r ,]|", re.DOTALL)

VARIABLE = re.compile(r"\$\{(\w+)\}")
"""How a setting names an environment variable."""
UNSPACED = "\u3041-\u30ff\u3400-\u9fff"
"""The characters of Chinese and Japanese, which put no space between words. Each counts as one."""
# Python doesn't count the vowel signs of Indic scripts and Thai as parts of a word. It is slow to compile.
_WORD = rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]+|[\u0900-\u0963\u0970-\u0e4e])+"
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
# Between the parts of InvoiceLine, HTTPStatus or address2, but not inside SKUs.
_NAME_BREAK = re.compile(r"(?<=[^\W_A-Z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z](?!s\b)[a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_STOP_TEXT = """
    a all an and any are as at be been by did do does each for from has have how in is it its many me much not of on
    or s than that the their them there these they this those to was we were what when where which who whose with
"""
_STOP_WORDS = frozenset(_STOP_TEXT.split())


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and a warning if its encoding was guessed and isn't Unicode. Raises ValueError if it is not text."""
    encoding, warning = (encoding, None) if encoding else guess_encoding(data)
    return data.decode(encoding).removeprefix("\ufeff"), warning


def guess_encoding(data: bytes) -> tuple[str, str | None]:
    """The codec for `data`, and a warning that names it unless it is Unicode. Raises ValueError if none fits.

    Only the 64 KB around the first byte that isn't ASCII are judged, so a large file need not be given whole.
    """
    from charset_normalizer import from_bytes

    first = re.search(rb"[\x80-\xff]", data)
    start = max(first.start() - 256, 0) // 4 * 4 if first else 0
    sample = data[start : start + _SAMPLE_BYTES]
    if len(data) > start + _SAMPLE_BYTES and (whole := _WHOLE_CHARACTERS.match(sample)):
        sample = whole[0]
    if b"\0" not in sample:
        # Unpadded, a few bytes with one accent in them look mostly like Chinese or Japanese.
        sample = sample.ljust(256)
    names = _WIDE_ENCODINGS if b"\0" in data[:2] else _ENCODINGS
    matches = from_bytes(sample, cp_isolation=names, threshold=math.inf, preemptive_behaviour=False)
    # `matches.best()` can put valid UTF-8 below a code page, and breaks ties by alphabet, reading "crème" as Czech.
    misfits = {name: match.chaos for match in matches for name in match.could_be_from_charset}
    if not misfits:
        raise ValueError("It is not text in any usual encoding.")
    best = min((name for name in names if name in misfits), key=lambda name: misfits[name] - _HEAD_START.get(name, 0))
    name = codecs.lookup("utf_8" if best == "ascii" else best).name
    label = f"Windows-{name[2:]} ({name})" if name.startswith("cp") else name
    return name, None if name.startswith("utf") else f"It is not UTF-8, so it was read as {label}."


def tokenize(text: str) -> list[str]:
    """Every word, in order, in lower case and without accents."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return re.findall(_WORD, unicodedata.normalize("NFC", plain))


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """What the English forms of a word from `tokenize` have in common."""
    from Stemmer import Stemmer

    # A stemmer can't be shared between threads. It keeps the s of "-us", which would part "skus" from "sku".
    return re.sub("(?<=..u)s$", "", Stemmer("english", 0).stemWord(word))


def stems(text: str) -> list[str]:
    """The stems of prose or of a name such as `InvoiceLine`, in order, without words such as "the"."""
    return [stem(word) for word in tokenize(_NAME_BREAK.sub(" ", text)) if word not in _STOP_WORDS]


def words(text: str) -> frozenset[str]:
    """The set of `stems`, by which two texts are compared."""
    return frozenset(stems(text))


def shorten(text: str, limit: int) -> str:
    """The start of `text`, in at most `limit` characters. It ends in "…" if anything was cut."""
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…" * (limit > 0)


def short_repr(value: object, limit: int = 60) -> str:
    """A value as a message quotes it."""
    return shorten(repr(value), limit)


def age_in_words(seconds: float) -> str:
    """In its largest whole unit, such as "3 hours"."""
    units = {"day": 86_400, "hour": 3_600, "minute": 60}
    unit = next((name for name, size in units.items() if seconds >= size), "second")
    count = max(0, int(seconds // units.get(unit, 1)))
    return f"{count:,} {unit}{'s' * (count != 1)}"

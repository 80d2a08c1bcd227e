"""Plain text: the one way to shorten it."""


def shorten(text: str, limit: int) -> str:
    """The start of `text`, in at most `limit` characters. It ends in "…" if anything was cut."""
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…" * (limit > 0)


def short_repr(value: object, limit: int = 60) -> str:
    """A value as a message quotes it."""
    return shorten(repr(value), limit)

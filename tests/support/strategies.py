"""Every kind of value that must survive the wall, the journal and storage, and what "unchanged" means."""

from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

ZONES = [UTC, ZoneInfo("Europe/Berlin"), ZoneInfo("Australia/Lord_Howe"), timezone(-timedelta(hours=3, minutes=30))]
zones = st.sampled_from(ZONES)
KINDS = [
    st.booleans(),
    st.integers(),
    st.integers(-(10**60), 10**60),
    st.floats(),
    st.text(max_size=8),
    st.text(st.characters(categories=["Cs", "Ll"]), max_size=3),
    st.binary(max_size=8),
    st.decimals(),
    st.decimals(-1000, 1000, places=2),
    st.dates(),
    st.times(timezones=st.none() | st.just(UTC)),
    st.datetimes(),
    st.datetimes(timezones=zones),
    *(st.datetimes(timezones=st.just(zone)) for zone in ZONES),
    st.timedeltas(),
    st.uuids(),
]
scalars = st.one_of(st.none(), *KINDS)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@st.composite
def tables(draw):
    """Rows in which each column holds one kind of value, or lists or records of one, with gaps."""
    kind = st.sampled_from(KINDS)
    nested = [kind.map(lambda k: st.lists(k, max_size=2)), kind.map(lambda k: st.fixed_dictionaries({"x": k}))]
    cells = st.one_of(kind, kind, *nested, st.just(st.lists(values, max_size=2)))
    columns = draw(st.dictionaries(st.text(max_size=4), cells, min_size=1, max_size=4))
    row = st.tuples(*(st.none() | cell for cell in columns.values())).map(lambda r: dict(zip(columns, r, strict=True)))
    return draw(st.lists(row, min_size=1, max_size=4))


def exact(value):
    """A form of `value` that is equal only where types, order, zones and NaNs all are."""
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return "dict", [(exact(key), exact(item)) for key, item in value.items()]
    if isinstance(value, datetime | time):
        return type(value), value.isoformat()
    if isinstance(value, Decimal) and value.is_finite():
        return Decimal, value
    return type(value), repr(value)

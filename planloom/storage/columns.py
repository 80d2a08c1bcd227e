"""Column types that behave alike in SQLite and PostgreSQL."""

import json
from typing import Any

import sqlalchemy as sa


class _Name(sa.TypeDecorator[str]):
    """Text that is looked up and sorted: by its bytes, whatever the server's locale.

    Names are checked before they are stored, but anything may be looked for. A NUL or a lone surrogate, which a
    driver would refuse, is escaped, and so finds nothing.
    """

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return sa.Text(collation="C" if dialect.name == "postgresql" else None)

    def process_bind_param(self, value: object, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        text = str(value)
        return text if text.isprintable() else text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


class _JsonText(sa.TypeDecorator[Any]):
    """PostgreSQL's own JSON types refuse NaN."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else json.loads(value)


Name = _Name()
Json = sa.JSON(none_as_null=True).with_variant(_JsonText(), "postgresql")
# SQLite's INTEGER has 64 bits, and only a key of that very name numbers its rows.
Whole = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

"""The one action of this example. It stands in for a payment provider."""

import sqlite3
from contextlib import closing
from pathlib import Path

from planloom import ToolContext, action


@action
def refund(order: int, cents: int, reason: str, context: ToolContext) -> None:
    """Pay an order back. A role limits queries, and not tools, so this checks whose order it is."""
    with closing(sqlite3.connect(Path(__file__).with_name("shop.sqlite"))) as shop, shop:
        changed = shop.execute(
            "UPDATE orders SET refunded_because = ? WHERE id = ? AND cents = ? AND refunded_because IS NULL "
            "AND customer IN (SELECT id FROM customers WHERE rep = ?)",
            (reason, order, cents, context.owner),
        )
        if not changed.rowcount:
            raise ValueError(f"Order {order} is not yours, has another amount, or is already refunded.")

"""Refund one order in full."""

order = param("order", type=int, description="The order's number")
reason = param("reason", type=str, description="Why, for the manager who approves it")

# %% Find the order
found = run_sql("SELECT cents FROM orders WHERE id = :order", {"order": order}, source="shop")
if not found:
    raise ValueError(f"You have no order {order}.")

# %% Pay it back
refund(order, found[0]["cents"], reason)
print(f"Order {order} is refunded.")

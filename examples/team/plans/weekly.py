"""Report each customer's sales in the last seven days.

Assumes: a refunded order is not a sale.
"""

from datetime import date, timedelta

# %% Add up each customer's orders, to yesterday
sales = run_sql(
    """
    SELECT rep, name AS customer, sum(cents) / 100.0 AS revenue
    FROM orders JOIN customers ON customers.id = orders.customer
    WHERE refunded_because IS NULL AND day >= :first AND day < :today
    GROUP BY customers.id
    ORDER BY customers.id
    """,
    {"first": str(date.today() - timedelta(days=7)), "today": str(date.today())},
    source="shop",
)
store_table_artifact("sales", "Sales in the last seven days", sales)

# %% Chart the revenue
encoding = {
    "y": {"field": "customer", "type": "nominal", "sort": "-x", "title": None},
    "x": {"field": "revenue", "type": "quantitative", "title": "Revenue (EUR)"},
    "color": {"field": "rep", "type": "nominal"},
}
store_chart_artifact("revenue", "Revenue by customer", {"mark": "bar", "width": 480, "encoding": encoding}, sales)

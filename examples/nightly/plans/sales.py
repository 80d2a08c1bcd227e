"""Report the month's sales by region, up to and including a day.

Assumes: a refunded order is not a sale.
"""

from datetime import date, timedelta

day = param("day", None, type=date, description="The last day to count. By default, yesterday")
day = day or date.today() - timedelta(days=1)

# %% Check that the day's orders have been loaded
if not run_sql("SELECT 1 FROM orders WHERE date(placed) = :day LIMIT 1", {"day": day}, source="shop"):
    raise ValueError(f"The shop has no orders for {day}.")

# %% Add up each region's paid orders
sales = run_sql(
    """
    SELECT region, count(*) AS orders, sum(cents) / 100.0 AS revenue, max(date(placed)) AS last_sale
    FROM orders
    WHERE status = 'paid' AND date(placed) BETWEEN :first AND :day
    GROUP BY region
    ORDER BY region
    """,
    {"first": day.replace(day=1), "day": day},
    source="shop",
)
store_table_artifact("sales", f"Sales in the month to {day}", sales)

# %% Raise an alert for each region that sold nothing that day
for row in sales:
    if row["last_sale"] != str(day):
        alert(f"{row['region']} has sold nothing since {row['last_sale']}.")

# %% Chart the revenue
encoding = {
    "y": {"field": "region", "type": "nominal", "sort": "-x", "title": None},
    "x": {"field": "revenue", "type": "quantitative", "title": "Revenue (EUR)"},
}
spec = {"mark": "bar", "width": 480, "height": 180, "encoding": encoding}
store_chart_artifact("revenue", f"Revenue in the month to {day}", spec, sales)

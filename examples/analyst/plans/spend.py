"""Total the expenses by region and month.

Assumes: a store that the database lacks is in the region "Unknown".
"""

# %% Read both quarters' expenses
expenses = run_sql("""
    SELECT * FROM (SELECT * FROM expenses.Q1 UNION ALL SELECT * FROM expenses.Q2)
""")
store_table_artifact("lines", "Expenses", expenses)

# %% Add them up by region and month
spend = run_sql("""
    SELECT coalesce(region, 'Unknown') AS region, strftime(Date, '%Y-%m') AS month, round(sum(Amount), 2) AS euros
    FROM artifacts.lines LEFT JOIN shop.stores ON code = Store
    GROUP BY ALL
    ORDER BY ALL
""")
store_table_artifact("spend", "Spend by region and month", spend)

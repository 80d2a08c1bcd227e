"""The tools and plans in the folder where each test of an interface starts."""

TOOLS = '''
from pathlib import Path
from planloom import action, tool

@tool
def customers() -> list[str]:
    """Every customer."""
    print("a tool's chatter")
    return ["ada", "bo"]

@action
def remind(name: str) -> None:
    """Send a reminder."""
    with Path("sent.txt").open("a") as sent:
        print(name, file=sent)
'''
REMIND = '''"""Remind everyone."""
# %% Send the reminders
print("starting")
for name in customers():
    remind(name)
print("finished")
'''
TOTALS = '''"""Total the sales."""
least = param("least", 0)
# %% Add them up
rows = run_sql("SELECT city, sum(amount) AS total FROM sales GROUP BY city ORDER BY city")
# %% Keep the large ones
store_table_artifact("totals", "Sales by city", [row for row in rows if row["total"] >= least])
print(len(rows), "cities")
'''

"""Rank the most urgent open support tickets.

Assumes: production issues come first, by plan tier and then severity;
the rest follow by average monthly revenue; the older ticket wins a tie.
"""

import re

top = param("top", 5)

# %% Read the open tickets, with their comments
tickets = run_sql(
    """SELECT t.*, coalesce(group_concat(c.body, ' '), '') AS comments
       FROM tickets t LEFT JOIN comments c ON c.ticket_id = t.id
       WHERE t.status = 'open' GROUP BY t.id""",
    source="support",
)

# %% Look up each project's plan tier and revenue in billing
accounts = run_sql(
    """SELECT p.id, p.name,
         (SELECT tier FROM plan_changes WHERE project_id = p.id
          ORDER BY changed_on DESC LIMIT 1) AS tier,
         (SELECT coalesce(avg(dollars), 0.0) FROM invoices
          WHERE project_id = p.id) AS revenue
       FROM projects p""",
    source="billing",
)
projects = {account["id"]: account for account in accounts}

# %% Find the project that each ticket mentions
for ticket in tickets:
    words = re.findall(r"\w+", f"{ticket['body']} {ticket['comments']}")
    ticket["project"] = next(projects[w] for w in words if w in projects)

# %% Classify each ticket
examples = {
    "downtime": ["The site is down", "A total outage: nothing can be reached"],
    "instability": ["Intermittent errors", "It crashes at times, then works"],
    "performance": ["Pages load slowly", "High latency: it takes too long"],
    "billing": ["Our invoice is wrong", "Please refund this payment"],
    "feature request": ["Could you add support for it?", "A new option, please"],
    "how-to question": ["How do I set up backups?", "I want to learn the steps"],
}
texts = [f"{ticket['subject']}. {ticket['body']}" for ticket in tickets]
labels = primitives_classify(
    "What is this ticket about?",
    texts,
    list(examples),
    examples=examples,
)

# %% Rank them
tiers = ["enterprise", "business", "starter", "free"]
production = ["downtime", "instability", "performance"]


def urgency(pair):
    ticket, label = pair
    project, opened = ticket["project"], ticket["created_at"]
    if label in production:
        return 0, tiers.index(project["tier"]), production.index(label), opened
    return 1, -project["revenue"], 0, opened


ranked = sorted(zip(tickets, labels, strict=True), key=urgency)
rows = [
    {
        "ticket": ticket["id"],
        "subject": ticket["subject"],
        "category": label,
        "project": ticket["project"]["name"],
        "tier": ticket["project"]["tier"],
        "revenue": round(ticket["project"]["revenue"]),
    }
    for ticket, label in ranked[:top]
]
store_table_artifact("urgent_tickets", "The most urgent open tickets", rows)

# %% Chart what the open tickets are about
counts = [{"category": name, "tickets": labels.count(name)} for name in examples]
encoding = {
    "x": {"field": "tickets", "type": "quantitative"},
    "y": {"field": "category", "type": "nominal", "sort": "-x"},
}
spec = {"mark": "bar", "encoding": encoding}
store_chart_artifact("categories", "Open tickets by category", spec, counts)

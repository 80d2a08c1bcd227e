"""Find the five most urgent open support tickets."""

import re

# %% Read the open tickets, with their comments
tickets = run_sql(
    """SELECT t.id, t.subject, t.body, t.created_at, coalesce(string_agg(c.body, ' '), '') AS comments
    FROM support.tickets t LEFT JOIN support.comments c ON c.ticket_id = t.id
    WHERE t.status = 'open' GROUP BY ALL ORDER BY t.id"""
)

# %% Look up each project's plan tier and average monthly revenue
accounts = run_sql(
    """SELECT p.id,
      (SELECT arg_max(tier, changed_on) FROM billing.plan_changes WHERE project_id = p.id) AS tier,
      (SELECT coalesce(avg(dollars), 0) FROM billing.invoices WHERE project_id = p.id) AS revenue
    FROM billing.projects p"""
)
projects = {account["id"]: account for account in accounts}

# %% Classify each ticket, from its subject, body and comments
categories = {
    "downtime": "The service is completely unavailable",
    "instability": "It fails, crashes or disconnects at times, and works at others",
    "performance": "It works, but slowly",
    "billing": "Charges, invoices, receipts or refunds",
    "feature request": "Asks for something that the product doesn't do",
    "how-to question": "Asks how to do something",
}
instructions = "What is this support ticket about? Judge by the customer's present need, not by remarks in passing."
texts = [f"{ticket['subject']}\n{ticket['body']}\n{ticket['comments']}".strip() for ticket in tickets]
labels = primitives_classify(instructions, texts, categories)

# %% Rank them
tiers = ["enterprise", "business", "starter", "free"]
production = ["downtime", "instability", "performance"]


def urgency(ticket, text, label):
    project = next(projects[word] for word in re.findall(r"\w+", text) if word in projects)
    if label in production:
        return 0, tiers.index(project["tier"]), production.index(label), ticket["created_at"]
    return 1, -project["revenue"], 0, ticket["created_at"]


ranked = sorted(zip(tickets, texts, labels, strict=True), key=lambda each: urgency(*each))
store_table_artifact("urgent_tickets", "The most urgent open tickets", [{"id": each[0]["id"]} for each in ranked[:5]])

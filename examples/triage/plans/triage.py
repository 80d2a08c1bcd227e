"""Sort the open tickets, and propose what to do with each."""

KINDS = {
    "outage": "A service is down or failing with errors, and work is blocked",
    "resolved": "Thanks, the problem is fixed and the ticket can be closed",
    "question": "A question about how to use a feature or change a setting",
}
PROPOSALS = {"outage": "escalate", "resolved": "close"}

# %% Sort the open tickets
tickets = open_tickets()
kinds = primitives_classify("What kind of support ticket is this?", [ticket["text"] for ticket in tickets], KINDS)

# %% Propose an action, where one is called for
rows = [
    {"ticket": ticket["id"], "kind": kind, "proposal": PROPOSALS.get(kind)}
    for ticket, kind in zip(tickets, kinds, strict=True)
]
store_table_artifact("triage", "Open tickets, sorted", rows)

"""Flag the scams among the unread emails.

Assumes: a request for a fee or for bank details makes an email a scam.
"""

limit = param("limit", 10)

# %% Fetch the unread emails
emails = fetch_emails(limit=limit)

# %% Label each one
kinds = {"scam": "promises money or a prize, or asks for a fee or bank details", "genuine": "everyday work and plans"}
labels = primitives_classify("Is this email a scam?", [email["body"] for email in emails], kinds)
rows = [{**email, "label": label} for email, label in zip(emails, labels, strict=True)]
store_table_artifact("labelled", "Unread emails, labelled", rows)

# %% Move the scams to the spam folder
for row in rows:
    if row["label"] == "scam":
        mark_as_spam(row["id"])

"""Tools and actions that count their calls."""

from planloom import action, tool


class Mailbox:
    def __init__(self):
        self.inbox = [{"id": number, "spam": number % 2 == 1} for number in range(1, 6)]
        self.reads, self.marked, self.sent = 0, [], []
        self.broken = False

    @property
    def tools(self):
        return [self.fetch, self.flaky, self.mark, self.send]

    @tool
    def fetch(self, limit: int = 10) -> list[dict]:
        """The newest emails."""
        self.reads += 1
        return self.inbox[:limit]

    @tool
    def flaky(self) -> str:
        if self.broken:
            raise ConnectionError("the server is down")
        return "fine"

    @action
    def mark(self, email_id: int, folder: str = "spam") -> None:
        self.marked.append(email_id)

    @action
    def send(self, to: str, extra: dict | None = None) -> dict:
        if to == "nobody":
            self.sent.append("bounced")
            raise ValueError("no such address")
        self.sent.append(to)
        return {"id": len(self.sent), "ok": True}


MARK_SPAM = '''"""Move the spam away."""

# %% Fetch
emails = fetch()
store_table_artifact("emails", "Emails", emails)
print(len(emails), "emails")

# %% Move
for email in emails:
    if email["spam"]:
        mark(email["id"])
print("done")
'''

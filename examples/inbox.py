"""A tool and an action over a small synthetic inbox. Marking an email as spam adds its id to ./spam.txt."""

from dataclasses import dataclass
from pathlib import Path

from planloom import action, tool


@dataclass
class Email:
    id: str
    sender: str
    body: str


INBOX = [
    Email("m1", "prizes@example.net", "You have won a million! Send a small fee to release your prize."),
    Email("m2", "team@example.com", "Tomorrow's planning meeting moves to ten o'clock."),
    Email("m3", "security@example.org", "Your funds are frozen. Reply with your bank details to get your money back."),
    Email("m4", "office@example.com", "Shall we have lunch on Friday after the project review?"),
]


@tool
def fetch_emails(limit: int = 10) -> list[Email]:
    """Return the newest unread emails."""
    return INBOX[:limit]


@action
def mark_as_spam(email_id: str) -> None:
    """Move an email to the spam folder."""
    with Path("spam.txt").open("a") as spam:
        print(email_id, file=spam)

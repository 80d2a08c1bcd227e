"""The ticket benchmark as an eval suite: synthetic data of any size, with its exact top five."""

import json
import random
from dataclasses import replace
from pathlib import Path

from planloom.evals.tickets import QUESTION, RULES, Helpdesk, Ticket, generate

_OPENINGS = ("Hello,", "Hi team.", "Good morning.", "Sorry to bother you.", "Writing for our operations group.", "")
_ENDINGS = ("Thanks.", "Please advise.", "This is urgent for us.", "No rush.", "Let me know what you need.", "")
# Each uses the words of one category, without being about it.
_ASIDES = {
    "downtime": ("Last year's outage was handled well, by the way.", "We have never been down with you before."),
    "instability": ("The random errors from March were fixed long ago.", "Our old host used to crash all the time."),
    "performance": ("Sorry for the slow reply on our side.", "Latency has never been our complaint."),
    "billing": ("Our last invoice is paid, in case that matters.", "I'm not asking for a refund."),
    "feature request": ("We like the feature that you added in May.", "We've seen the roadmap, thank you."),
    "how-to question": ("I have already read the how-to guide.", "A colleague showed me the steps for this form."),
}


def varied(size: int, *, seed: int) -> Helpdesk:
    """The demo's tickets, reworded so that a keyword doesn't give a ticket's category away."""
    helpdesk, chance = generate(size, seed=seed), random.Random(seed)

    def reworded(ticket: Ticket) -> Ticket:
        other = chance.choice([category for category in _ASIDES if category != ticket.category])
        aside = chance.choice(_ASIDES[other]) if chance.random() < 0.6 else ""
        parts = (chance.choice(_OPENINGS), ticket.body, aside, chance.choice(_ENDINGS))
        subject = ticket.subject if chance.random() < 0.6 else chance.choice(("Help", "A note", "Support request"))
        return replace(ticket, subject=subject, body=" ".join(filter(None, parts)))

    return replace(helpdesk, tickets=tuple(map(reworded, helpdesk.tickets)))


def write_case(folder: Path, helpdesk: Helpdesk) -> dict[str, object]:
    """Writes the two databases, and gives the suite's line."""
    ranking = helpdesk.ranking()
    sources = {name: f"{name}-{len(ranking)}.sqlite" for name in ("support", "billing")}
    for file in sources.values():
        (folder / file).unlink(missing_ok=True)
    helpdesk.write_support(folder / sources["support"])
    helpdesk.write_billing(folder / sources["billing"])
    return {
        "id": f"tickets-{len(ranking)}",
        "question": f"{QUESTION} Give their ids, the most urgent first.",
        "sources": sources,
        "notes": RULES,
        "expect": {"rows": [[ticket.id] for ticket in ranking[:5]], "ordered": True},
    }


def write_suite(folder: Path, sizes: list[int], *, seed: int) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    cases = [write_case(folder, varied(size, seed=seed)) for size in sizes]
    (folder / "suite.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases), encoding="utf-8")
    return folder / "suite.jsonl"

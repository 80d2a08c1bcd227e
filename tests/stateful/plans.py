"""The plans that sequences run: each acts once for each of a few people or invoices."""

from dataclasses import dataclass, fields, replace

from tests.stateful.world import INVOICES

_UNPAID = "SELECT id FROM invoices WHERE NOT paid"
_REFERENCES = {
    "none": '""',
    "clock": "datetime.datetime.now().isoformat()",
    "uuid": "str(uuid.uuid4())",
    "last result": "str(last)",
}
_LOOPS = {
    "people": "for to in {people!r}:",
    "one query": f'for to in [row["id"] for row in run_sql("{_UNPAID} ORDER BY id", source="shop")]:',
    "a query each": f"for to in {INVOICES!r}:\n"
    f'    if not run_sql("{_UNPAID} AND id = :id", {{{{"id": to}}}}, source="shop"):\n'
    "        continue",
}
# The text is the model's, and differs each time that it is asked for.
WRITTEN = "written"


@dataclass(frozen=True)
class Script:
    """`bug` and `flaky` say after how many actions it divides by zero, or calls a tool that is down at first."""

    intent: str
    action: str = "mail"
    loop: str = "people"
    people: str = "ab"
    text: str = "hello"
    reference: str = "none"
    bug: int | None = None
    flaky: int | None = None
    catches: bool = False
    stores: bool = False
    notifies: bool = False
    draft: int = 1

    @classmethod
    def drawn(cls, intent, chance):
        def sometimes(odds):
            return chance.randint(1, 2) if chance.random() < odds else None

        script = cls(intent, bug=sometimes(0.25), flaky=sometimes(0.15))
        script = replace(script, catches=chance.random() < 0.15, stores=chance.random() < 0.2)
        if chance.random() < 0.4:
            loop, action = chance.choice(["one query", "a query each"]), chance.choice(["charge", "collect"])
            return replace(script, loop=loop, action=action, reference=chance.choice(["none", "clock"]))
        script = replace(script, action="wire") if chance.random() < 0.07 else script
        text = WRITTEN if chance.random() < 0.15 else script.text
        return replace(script, people="abc"[: chance.randint(1, 3)], text=text, reference=chance.choice([*_REFERENCES]))

    def edited(self, chance, draft):
        """Without its bug, as a repair or an amendment, which may also change what it does."""
        script = replace(self, bug=None, draft=draft)
        change = chance.choice(["nothing", "nothing", "text", "people"])
        if change == "text":
            return replace(script, text=f"hello {draft}")
        return replace(script, people="abcd"[: chance.randint(1, 4)]) if change == "people" else script

    @property
    def source(self):
        text = 'primitives_summarize("Greet them.", to)' if self.text == WRITTEN else repr(self.text)
        call = f"last = {self.action}({self.intent!r}, to, text, {_REFERENCES[self.reference]})"
        lines = [
            f'"""Do {self.intent}. Draft {self.draft}."""',
            "import datetime, uuid",
            "last, count = None, 0",
            _LOOPS[self.loop].format(people=self.people),
            f"    text = {text}",
            f"    try:\n        {call}\n    except Exception:\n        pass" if self.catches else f"    {call}",
            self.notifies and f'    notify({self.intent!r}, "the team", to, "")',
            "    count += 1",
            "    print(to)",
            self.flaky and f"    if count == {self.flaky}:\n        look({self.intent!r})",
            self.bug and f"    if count == {self.bug}:\n        1 / 0",
            self.stores and 'store_text_artifact("count", "Count", str(count))',
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def __str__(self):
        chosen = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self)[1:-1] if self._has(each))
        return f"[{', '.join(chosen)}]"

    def _has(self, field):
        return getattr(self, field.name) != field.default

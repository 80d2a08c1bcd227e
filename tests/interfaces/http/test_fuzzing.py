"""Schemathesis on the OpenAPI document, with real ids mixed in so that requests get past their look-ups.

`FUZZ_EXAMPLES=100 pytest -s --timeout=0 tests/interfaces/http/test_fuzzing.py` is a long run. `FUZZ_SEED` varies it.
"""

import os
import random
from collections import Counter

import pytest
import schemathesis
from schemathesis.engine import events, from_schema

from tests.support.seeded import QUESTION, TOTALS, Records, seeded_site
from tests.support.server import KEY

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "6"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
# The kinds of record that a path's id may name, by the path's first word, and those that a parameter may.
IN_PATHS = {
    "threads": ["thread"],
    "answers": ["answer", "in_review"],
    "runs": ["run", "run", "waiting", "failed", "in_doubt"],
    "calls": ["call", "pending"],
    "jobs": ["job"],
    "notes": ["note"],
    "schedules": ["schedule"],
    "corrections": ["correction"],
    "plans": ["plan"],
    "artifacts": ["table", "chart", "text"],
}
# The record that a decision is made on, and uses up, by the path's last word.
DECIDED = {"approve": "waiting", "reject": "waiting", "resolve": "in_doubt", "continue": "in_review"}
IN_FIELDS = {"plan": "plan", "thread": "thread", "run": "run", "answer": "answer", "name": "plan"}
PLAUSIBLE = {
    "source": TOTALS,
    "code": TOTALS,
    "question": QUESTION,
    "sort": "name",
    "cron": "0 7 29 2 *",
    "to": [],
    "filename": "new.csv",
    "timezone": "UTC",
    "value": "small",
    "key": KEY,
}


class Seeder:
    """Swaps most generated ids for real ones, and makes new records once a request has used the last up."""

    def __init__(self, site):
        self.site, self._random = site, random.Random(SEED)
        self.records = Records(site, "ada")

    def put_ids_in(self, case):
        words = case.path.split("/")
        for name in case.path_parameters or ():
            if self._random.random() < 0.8:
                kinds = IN_PATHS[words[2]] + ([DECIDED[words[-1]]] * 5 if words[-1] in DECIDED else [])
                case.path_parameters[name] = self.records[self._random.choice(kinds)]
        if case.path == "/v1/runs" and isinstance(case.body, dict) and self._random.random() < 0.8:
            # The document can't say that exactly one of these is needed.
            others = {name: value for name, value in case.body.items() if name not in ("source", "name", "version")}
            case.body = {**others, self._random.choice(["source", "name"]): ""}
        for fields in (case.query, case.body):
            for name in fields if isinstance(fields, dict) else ():
                if self._random.random() < 0.3:
                    continue
                if name in IN_FIELDS:
                    fields[name] = self.records[IN_FIELDS[name]]
                elif name == "calls":
                    fields[name] = [self.records.pending]
                elif name in PLAUSIBLE:
                    fields[name] = PLAUSIBLE[name]

    def renew_after(self, case, response):
        if response.status_code < 300 and (case.method == "DELETE" or case.path.split("/")[-1] in (*DECIDED, "cancel")):
            self.records = Records(self.site, "ada")


@pytest.fixture
def seeder(tmp_path):
    with seeded_site(tmp_path) as site:
        seeder = Seeder(site)
        # Schemathesis takes these two hooks only for the whole process.
        hooks = {
            "before_call": lambda context, case, kwargs: seeder.put_ids_in(case),
            "after_call": lambda context, case, response: seeder.renew_after(case, response),
        }
        for name, hook in hooks.items():
            schemathesis.hook(name)(hook)
        yield seeder
        for hook in hooks.values():
            schemathesis.hooks.unregister(hook)


def test_schemathesis_finds_no_server_error(seeder, caplog):
    settings = {
        "seed": SEED,
        "base-url": str(seeder.site.client.base_url),
        "headers": {**seeder.records.key, "origin": str(seeder.site.client.base_url).rstrip("/")},
        "request-timeout": 120,
        "max-redirects": 0,
        "suppress-health-check": ["all"],
        "checks": {"enabled": False, "not_a_server_error": {"enabled": True}},
        "generation": {"max-examples": EXAMPLES, "database": "none", "no-shrink": True},
        # Trying each boundary of each parameter takes thousands of requests.
        "phases": {"coverage": {"enabled": EXAMPLES >= 100}, "stateful": {"enabled": False}},
    }
    document = seeder.site.client.get("/v1/openapi.json").json()
    schema = schemathesis.openapi.from_dict(document, config=schemathesis.Config.from_dict(settings))

    statuses, reached, faults = Counter(), set(), []
    for event in from_schema(schema).execute():
        if isinstance(event, events.NonFatalError):
            faults.append(f"{event.label}: {event.value!r}")
        elif isinstance(event, events.ScenarioFinished):
            for exchange in event.recorder.interactions.values():
                status = exchange.response.status_code if exchange.response else 599
                statuses[status] += 1
                if status < 300:
                    reached.add(event.label)
                elif status >= 500:
                    faults.append(f"{status} {event.label} {exchange.request.uri} {exchange.request.body!r:.500}")

    routes = {f"{method.upper()} {path}" for path, methods in document["paths"].items() for method in methods}
    print(f"{statuses.total()} requests: {sorted(statuses.items())}. No success from {sorted(routes - reached)}.")
    assert faults == []
    # A job's fault is no 500, as its request was answered before it ran.
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []
    assert len(reached) > len(routes) / 2

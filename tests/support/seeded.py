"""A server with a scripted model, and real records of every kind for any of its owners."""

import itertools
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import httpx2

from planloom import Engine, action
from planloom.engine.internal import Internals
from planloom.models import FunctionModel
from tests.support.server import serving

# In every record that is made here, and in nothing that a test sends.
PRIVATE = "confidential"
QUESTION = "What are the totals?"
TOTALS = '"""Total the sales."""\n# %% Add them up\nprint(run_sql("SELECT sum(amount) AS total FROM sales"))\n'
_CHART = "store_chart_artifact('totals', 'Totals', {'mark': 'bar'}, [{'total': 25}])\n"
_numbers = itertools.count()


def _reply(request):
    if request.purpose == "classify":
        return "large"
    return "<answer>It is 25.</answer>" if "It succeeded" in request.prompt else f"<plan>\n{TOTALS}{_CHART}</plan>"


@dataclass(frozen=True)
class Site:
    """`client` has the server's own key."""

    engine: Engine
    client: httpx2.Client

    def key(self, owner, *, saved_plans_only=False, revoked=False, role=None):
        """The headers of a new key."""
        keys = Internals(self.engine).keys
        key, secret = keys.create(owner, "a test", saved_plans_only=saved_plans_only, role=role)
        if revoked:
            keys.revoke(owner, key.id)
        return {"authorization": f"Bearer {secret}"}


@contextmanager
def seeded_site(workspace, **settings):
    over = threading.Event()

    @action
    def remind(name: str) -> None:
        """Send a reminder."""

    @action(timeout=0.01)
    def hang() -> None:
        """Never answer."""
        over.wait()

    sources = {"sales": workspace / "sales.csv"}
    sources["sales"].write_text("city,amount\nOslo,5\nLima,20\n")
    settings = {"model": FunctionModel(_reply), "router": False, "roles": {"nobody": {}}, **settings}
    with Engine(workspace, sources=sources, tools=[remind, hang], **settings) as engine, serving(engine) as client:
        try:
            yield Site(engine, client)
        finally:
            over.set()


class Records:
    """Each attribute is the id or the name of one of the owner's records, which is made when it is first read.

    With `in_thread`, all of its runs and questions are in its one thread.
    """

    def __init__(self, site, owner, in_thread=False, **limits):
        self.site, self.key = site, site.key(owner, **limits)
        self.engine, self._number = site.engine.as_user(owner, role=limits.get("role")), next(_numbers)
        self._where = {"thread": self.thread} if in_thread else {}

    def __getitem__(self, kind):
        return getattr(self, kind)

    @cached_property
    def _answer(self):
        answer = self.engine.ask(f"{QUESTION} It is {PRIVATE}.")
        assert answer.status == "answered", answer.text
        return answer

    @property
    def answer(self):
        return self._answer.id

    @property
    def thread(self):
        return self._answer.thread

    @cached_property
    def shared_plan(self):
        return self.engine.plans.share(self.plan, "nobody").name

    @cached_property
    def shared_thread(self):
        return self.engine.threads.share(self.thread, "nobody").name

    @cached_property
    def in_review(self):
        return self.engine.ask(f"{QUESTION} It is {PRIVATE}.", review=True, **self._where).id

    @cached_property
    def plan(self):
        source = f"""
rows = [{{"name": "{PRIVATE}", "amount": param("amount", 1)}}]
store_table_artifact("table_{self._number}", "A table", rows)
store_chart_artifact("chart_{self._number}", "A chart", {{"mark": "bar"}}, rows)
store_text_artifact("text_{self._number}", "A text", "{PRIVATE}")
print(primitives_classify("What size?", ["{PRIVATE}"], ["small", "large"]))
"""
        return self.engine.plans.save(f"plan_{self._number}", source).name

    @cached_property
    def schedule(self):
        return self.engine.schedules.add(self.plan, "0 7 29 2 *").id

    @cached_property
    def _job(self):
        body = {"name": self.plan, **self._where}
        job = self.site.client.post("/v1/runs?wait=true", json=body, headers=self.key).json()
        assert job["result"]["status"] == "succeeded", job
        return job

    @property
    def job(self):
        return self._job["id"]

    @property
    def run(self):
        return self._job["run_id"]

    @property
    def call(self):
        return self.engine.runs.get(self.run).calls[-1].id

    @property
    def table(self):
        return self._stored("table")

    @property
    def chart(self):
        return self._stored("chart")

    @property
    def text(self):
        return self._stored("text")

    def _stored(self, kind):
        return self._job["result"]["artifacts"][f"{kind}_{self._number}"]["identifier"]

    @cached_property
    def table_in_thread(self):
        return self.engine.artifacts.put(f"rows_{self._number}", [{"name": PRIVATE}], thread=self.thread).identifier

    @cached_property
    def chart_in_thread(self):
        chart = self.engine.artifacts.get(self.chart, **self._where)
        return self.engine.artifacts.put(f"picture_{self._number}", chart, thread=self.thread).identifier

    @cached_property
    def _waiting(self):
        return self.engine.run(f'remind("{PRIVATE}")', **self._where)

    @property
    def waiting(self):
        return self._waiting.id

    @property
    def pending(self):
        return self._waiting.pending[0].id

    @cached_property
    def correction(self):
        return self.engine.correct(self.call, "small").id

    @cached_property
    def note(self):
        return self.engine.notes.add(f"Rule {self._number} is {PRIVATE}.").id

    @cached_property
    def failed(self):
        return self.engine.run(f'run_sql("SELECT {PRIVATE} FROM sales")', **self._where).id

    @cached_property
    def in_doubt(self):
        return self.engine.run(f'print("{PRIVATE}"); hang()', actions="allow", **self._where).id

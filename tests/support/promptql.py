"""A server with a scripted planner, and Hasura's own client, which is let reach that server and nothing else."""

import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import httpx2
import requests
from promptql_api_sdk import PromptQLClient
from promptql_api_sdk.types.models import HasuraLLMProvider

from planloom import Engine, action, tool
from planloom.engine.internal import Internals
from planloom.storage.schema import threads
from tests.support.scripted import Script
from tests.support.server import KEY, serving

TOTALS = '''"""Total the sales."""
# %% Add them up
rows = run_sql("SELECT city, sum(amount) AS total FROM sales GROUP BY city ORDER BY city")
store_table_artifact("totals", "Sales by city", rows)
print(len(rows), "cities")
'''


def stored_threads(engine):
    """The ids of the owner's threads, with those that have no question and so are not listed."""
    with engine._session.services.store.database.read() as connection:
        return [row.id for row in connection.execute(threads.select()) if row.owner == engine._session.caller.owner]


@dataclass
class Site:
    """`script` holds the planner's next replies, and `briefs` what it was asked. `hold()` waits for `released`."""

    engine: Engine = None
    http: httpx2.Client = None
    script: Script = field(default_factory=lambda: Script(id="test:scripted", classify='{"label": "good"}'))
    reminded: list = field(default_factory=list)
    holding: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    @property
    def briefs(self):
        return self.script.prompts

    @property
    def address(self):
        return str(self.http.base_url).rstrip("/")

    def client(self, version="v2", key=KEY, **arguments):
        if version == "v1":
            arguments = {"ddn_url": f"{self.address}/unused", "llm_provider": HasuraLLMProvider(), **arguments}
        return PromptQLClient(key, api_base_url=self.address, **arguments)

    def key_of(self, owner, **limits):
        return Internals(self.engine).keys.create(owner, owner, **limits)[1]

    def will(self, *plans, answer="Done."):
        self.script(*(f"<plan>{plan}</plan>" for plan in plans), f"<answer>{answer}</answer>")


@contextmanager
def promptql_site(**limits):
    site = Site()

    @action
    def remind(name: str) -> None:
        """Send a reminder."""
        site.reminded.append(name)

    @tool
    def hold() -> None:
        """Wait."""
        site.holding.set()
        site.released.wait(60)

    def send_to_the_server_only(adapter, request, **options):
        assert request.url.startswith(f"{site.address}/"), f"the client was about to contact {request.url}"
        return send(adapter, request, **{**options, "proxies": {}})

    send = requests.adapters.HTTPAdapter.send
    with ExitStack() as stack:
        site.engine = stack.enter_context(Engine(Path.cwd(), model=site.script.model, tools=[remind, hold]))
        site.http = stack.enter_context(serving(site.engine, **limits))
        stack.callback(site.released.set)
        # The client's default is Hasura's public host.
        stack.enter_context(mock.patch.object(PromptQLClient, "BASE_URL", site.address))
        stack.enter_context(mock.patch.object(requests.adapters.HTTPAdapter, "send", send_to_the_server_only))
        yield site

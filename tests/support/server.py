"""A real server on a loopback port, in this process, and the reading of its events."""

import json
import threading
import time
from contextlib import contextmanager

import httpx2

from planloom.interfaces.http.limits import Limits
from planloom.interfaces.server import Server, listen

KEY = "a-key-for-the-tests-only"


def client_of(address, key=KEY):
    return httpx2.Client(base_url=address, headers={"authorization": f"Bearer {key}"}, timeout=120, trust_env=False)


@contextmanager
def serving(engine, **limits):
    """Gives a client that has the server's own key. Its `base_url` is the server's address."""
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = Server(engine, KEY, Limits(**limits))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive(), "the server did not start"
            time.sleep(0.005)
        try:
            with client_of(address) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def events_of(client, job, after=None):
    """Yields a job's events as they come, each with its `id` added."""
    headers = {} if after is None else {"last-event-id": str(after)}
    with client.stream("GET", job["events"], headers=headers) as response:
        assert response.status_code == 200
        for line in response.iter_lines():
            if line.startswith("id: "):
                number = int(line.removeprefix("id: "))
            elif line.startswith("data: "):
                yield {"id": number, **json.loads(line.removeprefix("data: "))}


def finished(client, job):
    """The job, once it has ended."""
    *_, last = events_of(client, job)
    assert last["type"] == "job_finished"
    return last["data"]

"""A real server on a loopback port, in this process or in one of its own, and the reading of its events."""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx2

from planloom.interfaces.http.limits import Limits
from planloom.interfaces.server import Server, listen
from tests.support.terminal import PLANLOOM
from tests.support.waiting import until

KEY = "a-key-for-the-tests-only"
PROXY_SECRET = "the-proxys-secret-in-the-tests"


def client_of(address, key=KEY):
    return httpx2.Client(base_url=address, headers={"authorization": f"Bearer {key}"}, timeout=120, trust_env=False)


def from_proxy(user, groups, secret=PROXY_SECRET):
    """The headers that a proxy adds for a person whom it has signed in."""
    names = (b"x-planloom-proxy-secret", b"x-forwarded-user", b"x-forwarded-groups")
    return [(name, text.encode()) for name, text in zip(names, (secret, user, groups), strict=True)]


@contextmanager
def serving(engine, **limits):
    """Gives a client that has the server's own key. Its `base_url` is the server's address."""
    with listen("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = Server(engine, KEY, Limits(**limits))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        until(lambda: server.started or not thread.is_alive())
        assert server.started, "the server did not start"
        try:
            with client_of(address) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@dataclass
class ServerProcess:
    """`said` is the JSON that it printed as it started."""

    process: subprocess.Popen
    client: httpx2.Client
    said: dict

    def end(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait()


@contextmanager
def server_process(*flags, key=KEY, **options):
    """Runs `planloom serve`, and kills it afterwards. `options` are for `Popen`."""
    command = [*PLANLOOM, "serve", "--port=0", "--json", *flags]
    environment = {**os.environ, "PLANLOOM_API_KEY": key}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, **options) as process:
        try:
            line = process.stdout.readline()
            assert line, "the server did not start"
            said = json.loads(line)
            with client_of(said["url"], key or said["key"]) as client:
                yield ServerProcess(process, client, said)
        finally:
            process.kill()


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

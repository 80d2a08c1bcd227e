"""A real server on a loopback port, in this process."""

import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import uvicorn

from planloom.interfaces.http.app import create_app
from planloom.interfaces.http.limits import Limits

KEY = "a-key-for-the-tests-only"


@contextmanager
def serving(engine, **limits):
    """Gives a client that has the server's own key. Its `base_url` is the server's address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(create_app(engine, KEY, Limits(**limits)), log_config=None, timeout_graceful_shutdown=2)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive(), "the server did not start"
            time.sleep(0.005)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            headers = {"authorization": f"Bearer {KEY}"}
            with httpx2.Client(base_url=address, headers=headers, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()

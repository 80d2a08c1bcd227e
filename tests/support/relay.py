"""A relay on loopback, in front of a test's own database, that can drop the connection of a chosen request."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.target)) as database, suppress(OSError):
            other = {self.request: database, database: self.request}
            while data := (sender := select.select(other, [], [])[0][0]).recv(65536):
                if sender is self.request and relay.text and relay.text in data:
                    relay.text = None
                    if relay.is_delivered:
                        database.sendall(data)
                        database.recv(65536)
                    return
                other[sender].sendall(data)


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    text = None

    def drop_at(self, text, *, delivered):
        """The next request that holds `text` gets no reply. The database carries it out only if it is `delivered`."""
        self.text, self.is_delivered = text, delivered

    def url(self, direct):
        return direct.replace(f":{self.target}/", f":{self.server_address[1]}/")


@contextmanager
def relay_to(port):
    with Relay(("127.0.0.1", 0), _Handler) as relay:
        relay.target = port
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()

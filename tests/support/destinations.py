"""A mail server and a webhook on loopback, which keep what they are sent, and a clock that a test sets."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import time_machine
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.waiting import until


class MailServer:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=planloom@example.com&to=team@example.com"
        self.received, self.recipients, self.logins, self.answer = [], [], [], "250 OK"

    def admit(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=True)

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("2"):
            self.recipients += envelope.rcpt_tos
            self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.answer


@contextmanager
def mail_server(**tls):
    """`tls` is aiosmtpd's `tls_context` for STARTTLS, or its `ssl_context` for TLS from the start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    handler = MailServer(port)
    options = {"server_hostname": "localhost", "authenticator": handler.admit, "auth_require_tls": False}
    controller = Controller(handler, "127.0.0.1", port, ready_timeout=60, **options, **tls)
    controller.start()
    try:
        yield handler
    finally:
        controller.stop()


def files_of(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}


class Webhook(ThreadingHTTPServer):
    """It answers with `status`, once `may_answer` is set. `paths` has every request, and `received` those accepted."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.paths, self.status, self.may_answer = [], [], 200, threading.Event()
        self.authorizations = []
        self.may_answer.set()

    def events(self, count):
        """What it has been told, once that is at least so much."""
        until(lambda: len(self.received) >= count)
        return [each["event"] for each in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server.status
        self.server.paths.append(self.path)
        self.server.authorizations.append(self.headers["authorization"])
        self.server.may_answer.wait()
        if status == 200:
            self.server.received.append(body)
        self.send_response(status)
        self.send_header("location", self.path)
        self.end_headers()
        self.wfile.write(b"ok" if status == 200 else f"No such hook: {self.path}".encode())

    def log_message(self, *_):
        pass


class _SlackHandler(_Handler):
    """The calls of Slack's API that post a message and upload a file. One answer serves for them all."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if self.path in ("/chat.postMessage", "/files.completeUploadExternal"):
            self.server.received.append(json.loads(body))
        answer = {"ok": True, "channel": "C1", "file_id": "F1", "upload_url": self.server.url, "files": [{"id": "F1"}]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST


def slack_api():
    return webhook(_SlackHandler)


@contextmanager
def webhook(handler=_Handler):
    with Webhook(handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


@contextmanager
def wall_clock(start):
    """Gives a function that sets this process's time of day, from ISO text. Elapsed time is still measured truly."""

    def seconds(moment):
        return datetime.fromisoformat(moment).timestamp()

    with time_machine.travel(seconds(start), tick=False) as traveller:
        yield lambda moment: traveller.move_to(seconds(moment))

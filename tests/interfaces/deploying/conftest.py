"""What docs/deploying.md describes, on loopback. Only its addresses and paths are changed."""

import os
import shlex
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pytest

from tests.interfaces.deploying.identity_provider import identity_provider
from tests.interfaces.deploying.page import HOST, block, setting
from tests.support.certificates import certify
from tests.support.programs import program
from tests.support.server import server_process
from tests.support.waiting import until

TOOLS = '''
import pathlib, time
from planloom import tool

@tool
def hold() -> None:
    """Wait for the test."""
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
'''
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    include planloom.conf;
}
"""


class Loopback(httpx2.HTTPTransport):
    """Takes the page's host name to nginx, whose certificate must be for that name. It reaches no other machine."""

    def __init__(self, port, certificate):
        super().__init__(verify=ssl.create_default_context(cafile=certificate))
        self.port = port

    def handle_request(self, request):
        assert request.url.host in (HOST, "127.0.0.1")
        url = request.url.copy_with(host="127.0.0.1", port=request.url.port or self.port)
        extensions = {**request.extensions, "sni_hostname": HOST}
        sent = httpx2.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=extensions
        )
        return super().handle_request(sent)


@dataclass
class Deployment:
    folder: Path
    secrets: dict
    port: int
    oauth2_port: int

    def client(self, **headers):
        transport = Loopback(self.port, self.folder / "certificate.pem")
        return httpx2.Client(base_url=f"https://{HOST}", headers=headers, transport=transport, timeout=120)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def listening(port, command, **options):
    def is_up():
        assert process.poll() is None, f"{command[0]} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, **options) as process:
        try:
            until(is_up)
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    nginx = shutil.which("/usr/sbin/nginx") or program("nginx")
    paths = {"/etc/planloom": folder}
    certify(folder, HOST)
    subprocess.run(["sh", "-ec", block("sh", "umask", paths)], check=True)
    secrets = dict(line.split("=") for line in (folder / "environment").read_text().splitlines())
    (folder / "planloom.toml").write_text(block("toml", "[roles."), encoding="utf-8")
    (folder / "tools.py").write_text(TOOLS)

    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (*secrets.items(), setting("Environment").split("=")):
                patch.setenv(name, value)
            flags = [*shlex.split(setting("ExecStart"))[2:], "--port=0", "--tools=tools.py"]
            server = stack.enter_context(server_process(*flags, key=secrets["PLANLOOM_API_KEY"], cwd=folder))
        made = Deployment(folder, secrets, free_port(), free_port())
        addresses = {
            "listen 443": f"listen 127.0.0.1:{made.port}",
            ":8000;": f":{server.said['port']};",
            ":4180;": f":{made.oauth2_port};",
        }
        (folder / "planloom.conf").write_text(block("nginx", "server", paths | addresses))
        (folder / "nginx.conf").write_text(NGINX)
        stack.enter_context(listening(made.port, [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]))
        yield made


@pytest.fixture(scope="module")
def provider(deployment):
    """The identity provider, with oauth2-proxy running before it."""
    command = [program("oauth2-proxy"), "--config", config := deployment.folder / "oauth2-proxy.cfg"]
    secrets = {"OAUTH2_PROXY_CLIENT_SECRET": "a-dummy", "OAUTH2_PROXY_COOKIE_SECRET": os.urandom(16).hex()}
    with identity_provider() as running:
        addresses = {":4180": f":{deployment.oauth2_port}", "https://login.example.com": running.url}
        config.write_text(block("toml", "oidc", addresses))
        with listening(deployment.oauth2_port, command, env=secrets):
            yield running

"""As much of an OpenID Connect provider as oauth2-proxy needs. It signs in whoever `person` is, and asks nothing."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, url = urlsplit(self.path), self.server.url
        if address.path == "/authorize":
            asked = dict(parse_qsl(address.query))
            self.server.nonce = asked.get("nonce")
            back = urlencode({"code": "a-code", "state": asked["state"]})
            self._reply({}, 302, location=f"{asked['redirect_uri']}?{back}")
        elif address.path == "/jwks":
            self._reply({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(self.server.key.public_key(), as_dict=True)]})
        else:
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "jwks"}
            self._reply({"issuer": url, **{name: f"{url}/{path}" for name, path in endpoints.items()}})

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        server = self.server
        claims = {"iss": server.url, "aud": "planloom", "sub": "1", "exp": int(time.time()) + 3600, **server.person}
        token = jwt.encode({**claims, "nonce": server.nonce}, server.key, "RS256")
        self._reply({"access_token": "unused", "token_type": "Bearer", "expires_in": 3600, "id_token": token})

    def _reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextmanager
def identity_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.key = f"http://127.0.0.1:{server.server_port}", rsa.generate_private_key(65537, 2048)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""A real S3 server on loopback: SeaweedFS, in a folder of its own, reporting to nobody."""

import json
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from tests.support.programs import program

BUCKET, ACCESS_KEY, SECRET_KEY = "planloom", "dummy-access-key", "dummy-s3-secret"
# With these, AWS's client looks for nothing: no profile, no metadata address, and no endpoint but on loopback.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
_PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def keep_aws_offline():
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(OFFLINE)


@dataclass(frozen=True)
class S3:
    port: int

    @property
    def environment(self):
        """What a process needs in order to use this server."""
        return {**OFFLINE, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}"}

    def create(self):
        """A value for the setting `blobs` that nothing has used."""
        return f"s3://{BUCKET}/{uuid4().hex}"

    def client(self):
        from pyarrow.fs import S3FileSystem

        endpoint = self.environment["AWS_ENDPOINT_URL"]
        keys = {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY}
        return S3FileSystem(**keys, region="us-east-1", endpoint_override=endpoint, allow_bucket_creation=True)


@contextmanager
def running_s3():
    """While it runs, this process's environment points at it, and so does that of any child."""
    weed = program("weed")
    with ExitStack() as probes:
        ports = [probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in _PORTS]
    server = S3(ports[_PORTS.index("-s3.port")])
    with tempfile.TemporaryDirectory(prefix="planloom-s3-") as folder:
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        user = {"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [
            *(weed, "-logtostderr", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *(f"{flag}={port}" for flag, port in zip(_PORTS, ports, strict=True)),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024"),
            *("-volume.max=64", "-volume.minFreeSpace=0", f"-filer.localSocket={folder}/filer.sock"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock"),
        ]
        log = Path(folder, "log")
        with log.open("w") as output:
            environment = {**OFFLINE, "HOME": folder, "TMPDIR": folder}
            process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        before = os.environ.get("AWS_ENDPOINT_URL", OFFLINE["AWS_ENDPOINT_URL"])
        try:
            keep_aws_offline()
            os.environ.update(server.environment)
            _wait_until_writable(server, process, log)
            yield server
        finally:
            os.environ["AWS_ENDPOINT_URL"] = before
            process.kill()
            process.wait()


def _wait_until_writable(server, process, log):
    deadline = time.monotonic() + 120
    while True:
        try:
            socket.create_connection(("127.0.0.1", server.port)).close()
            client = server.client()
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"ready")
            return
        except OSError:
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

"""A real PostgreSQL on loopback, in a folder of its own."""

import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

from tests.support.programs import program, unavailable

PASSWORD = "dummy p@ss/word"


@dataclass(frozen=True)
class Postgres:
    port: int
    # Stops the server with a signal, and starts it again after so many seconds.
    restart: Callable[..., None] | None = None

    def url(self, database="postgres", password=PASSWORD):
        secret = f":{quote(password, safe='${}')}" if password else ""
        return f"postgresql://tester{secret}@127.0.0.1:{self.port}/{database}"

    def run(self, sql, database="postgres"):
        """Runs a script, and gives the rows of its first statement."""
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def create(self, script="SELECT 1"):
        """The name of a new database, in which `script` has run."""
        name = f"test_{uuid4().hex}"
        self.run(f"CREATE DATABASE {name}")
        self.run(script, name)
        return name

    def dump(self, database):
        """A script that `create` can run: it has INSERTs, and none of psql's own commands."""
        command = [_programs() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", self.url(database)]
        script = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return re.sub(r"(?m)^\\(un)?restrict \w+$", "", script)


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    return (debian[-1] if debian else Path(program("initdb")).resolve()).parent


@contextmanager
def running_postgres():
    try:
        import psycopg
    except ImportError:
        unavailable("psycopg is not installed")
    programs = _programs()
    with tempfile.TemporaryDirectory(prefix="planloom-postgres-") as folder, socket.socket() as probe:
        options = {"cwd": folder, "env": {"PATH": os.defpath}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        secret, log = Path(folder, "password"), Path(folder, "log")
        secret.write_text(PASSWORD)
        secret.chmod(0o644)
        setup = ["-U", "tester", "-A", "scram-sha-256", f"--pwfile={secret}", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([programs / "initdb", "-D", "data", *setup], check=True, capture_output=True, **options)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        process = None

        def start():
            nonlocal process
            with log.open("w") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output, **options)
            deadline = time.monotonic() + 60
            while True:
                try:
                    server.run("SELECT 1")
                    break
                except psycopg.OperationalError:
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.05)

        def restart(how=signal.SIGINT, seconds=0):
            process.send_signal(how)
            process.wait()
            time.sleep(seconds)
            start()

        server = Postgres(port, restart)
        try:
            start()
            yield server
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()

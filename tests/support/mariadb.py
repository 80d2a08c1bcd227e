"""A real MariaDB on loopback, in a folder of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from tests.support.programs import program, unavailable


@dataclass(frozen=True)
class MariaDB:
    port: int

    def url(self, database, dialect="mysql"):
        return f"{dialect}+pymysql://tester@127.0.0.1:{self.port}/{database}"

    def run(self, sql, database=None):
        """Runs a script, and gives the rows of its first statement."""
        import pymysql

        several = pymysql.constants.CLIENT.MULTI_STATEMENTS
        place = {"host": "127.0.0.1", "port": self.port, "user": "tester", "database": database}
        with (
            pymysql.connect(**place, autocommit=True, client_flag=several) as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(sql)
            return list(cursor.fetchall())

    def create(self, script="SELECT 1"):
        """The name of a new database, in which `script` has run."""
        name = f"test_{uuid4().hex}"
        self.run(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        self.run(script, name)
        return name


@contextmanager
def running_mariadb():
    try:
        import pymysql
    except ImportError:
        unavailable("pymysql is not installed")
    mariadbd = shutil.which("/usr/sbin/mariadbd") or program("mariadbd")
    with tempfile.TemporaryDirectory(prefix="planloom-mariadb-") as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        server, log = MariaDB(probe.getsockname()[1]), Path(folder, "log")
        probe.close()
        Path(folder, "data").mkdir()
        # With no accounts it needs no system tables, and so nothing has to be installed in its folder.
        options = [
            f"--datadir={folder}/data",
            f"--tmpdir={folder}",
            f"--secure-file-priv={folder}",
            "--skip-grant-tables",
        ]
        options += ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
        options += ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        with log.open("w") as output:
            process = subprocess.Popen([mariadbd, "--no-defaults", *options], stdout=output, stderr=output)
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    server.run("SELECT 1")
                    break
                except pymysql.OperationalError:
                    assert process.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.05)
            yield server
        finally:
            process.kill()
            process.wait()

"""Ray, kept to a network namespace that has nothing but loopback, and a PID namespace that ends with its command.

Ray asks cloud metadata addresses where it is, and a public DNS address for its own. Never start it any other way.

    python -m tests.support.cluster COMMAND...     # as the namespaces' first process, which `isolated` arranges
"""

import fcntl
import os
import secrets
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
_MARK = "ISOLATED_FOR_RAY"
_OWN_PIDS = ["--pid", "--fork", "--kill-child", "--mount-proc"]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_START_NODE = """
from planloom.engine.cluster.connection import on_loopback
with on_loopback():
    from ray._private import ray_constants, services
    from ray.scripts.scripts import main
    # A second node is refused while Ray keeps to one machine, so it is kept to loopback another way.
    ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda address=None: "127.0.0.1"
    main()
"""


def isolated(*command):
    """The command, in namespaces of its own. Run it from `ROOT`."""
    user = [] if os.geteuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
    return ["unshare", *user, "--net", *_OWN_PIDS, sys.executable, "-m", "tests.support.cluster", *command]


def obstacle():
    """Why nothing can be isolated on this machine, if that is so."""
    if not shutil.which("unshare"):
        return "unshare is not installed"
    tried = subprocess.run(isolated("true"), cwd=ROOT, capture_output=True, text=True)
    return f"a network namespace can't be made here ({tried.stderr.strip()})" if tried.returncode else None


def is_isolated():
    return _MARK in os.environ and len(Path("/proc/net/route").read_text().splitlines()) <= 1


def attempts_to_leave():
    """How often anything in this namespace has tried to reach an address beyond loopback."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(counts[names.index("OutNoRoutes")])


@contextmanager
def running_head(cpus=1, **variables):
    """Gives the address of a new cluster, to which this process can connect."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(QUIET, RAY_AUTH_TOKEN=secrets.token_hex(32))
    options = ["--head", f"--port={port}", "--include-dashboard=false", "--disable-usage-stats", "--no-monitor"]
    with _running([], options, cpus, variables):
        yield f"127.0.0.1:{port}"


def running_node(address, cpus=1, **variables):
    """Gives a process with which the whole node dies, at once, when it is killed."""
    return _running(["unshare", *_OWN_PIDS], [f"--address={address}"], cpus, variables)


@contextmanager
def _running(prefix, options, cpus, variables):
    assert is_isolated(), "Ray may only be started by a command that is `isolated`"
    common = ["--block", "--node-ip-address=127.0.0.1", f"--num-cpus={cpus}", "--object-store-memory=100000000"]
    ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
    command = [*prefix, sys.executable, "-u", "-c", _START_NODE, "start", *options, *common, *ports]
    with tempfile.NamedTemporaryFile("w") as output:
        process = subprocess.Popen(command, env=os.environ | QUIET | variables, stdout=output, stderr=output)
        try:
            said = Path(output.name).read_text
            until(lambda: "Ray runtime started" in said() or process.poll() is not None)
            assert process.poll() is None, said()
            yield process
        finally:
            process.kill()
            process.wait()


def _first_process(command):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
    variables = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    variables = {name: value for name, value in variables.items() if not name.lower().endswith("_proxy")}
    # Ray's sockets lie in this folder, so its path has to be short. It is also the home for Ray's token.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as folder:
        variables |= {_MARK: "1", "RAY_TMPDIR": folder, "HOME": folder, "RAY_USAGE_STATS_ENABLED": "0"}
        # By default Ray's workers run at niceness 15, where the tests beside them would leave them almost no CPU.
        variables["RAY_worker_niceness"] = "0"
        child = os.posix_spawnp(command[0], command, variables)
        while (ended := os.wait())[0] != child:  # Orphans come here to be reaped.
            pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(_first_process(sys.argv[1:]))

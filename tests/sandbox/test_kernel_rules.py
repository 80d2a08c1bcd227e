"""The kernel's rules for machines other than this one: older Landlock versions, aarch64, an ordinary user."""

import errno
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from planloom.sandbox.confinement import landlock, seccomp

PROBE = """
import os, socket, sys
from planloom.sandbox import confinement
abi, path, port = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
sys.path[:] = [os.path.dirname(os.__file__)]
confinement.landlock.version = lambda: abi
host = os.getppid()
confinement.prepare("kernel", [], [])()
open(os.__file__).close()
for attempt in [
    "open(path)", "open(path, 'a')", "open(path + '.new', 'w')", "os.open(path, os.O_TRUNC)", "os.truncate(path, 0)",
    "os.listdir(os.path.dirname(path))", "os.remove(path)", "os.rename(path, path + '.new')", "os.chmod(path, 0)",
    "os.link(path, path + '.new')", "socket.socket().connect(('127.0.0.1', port))", "socket.socket(socket.AF_UNIX)",
    "os.fork() or os._exit(0)", "os.kill(os.getpid(), 0)", "os.execv(sys.executable, ['python', '-V'])",
    "open(f'/proc/{host}/environ')", "open(f'/proc/{host}/cmdline')",
]:
    try: eval(attempt)
    except PermissionError: continue
    print("allowed:", attempt)
print("done")
"""
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
HEADERS = {"x86_64": "x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}
AUDIT = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
ALLOW, REFUSE, KILL = 0x7FFF0000, 0x50000 | errno.EPERM, 0x80000000


def probe(abi, folder, **user):
    secret = folder / "secret"
    secret.write_text("swordfish")
    if user:
        for path in (folder, secret):
            os.chown(path, user["user"], user["group"])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", PROBE, str(abi), str(secret), str(listener.getsockname()[1])]
        ended = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False, **user)
    assert (ended.stdout, ended.stderr, secret.read_text()) == ("done\n", "", "swordfish")


@pytest.mark.parametrize("abi", range(1, 7))
def test_each_landlock_version_confines(needs_kernel, tmp_path, abi):
    if abi > landlock.version():
        pytest.skip("this kernel's Landlock is older")
    probe(abi, tmp_path)


def test_an_ordinary_user_is_kept_from_their_own_files(needs_kernel):
    if os.getuid() != 0:
        pytest.skip("the whole suite is running as an ordinary user")
    try:
        subprocess.run([sys.executable, "-c", "import planloom.sandbox"], cwd="/", check=True, **NOBODY)
    except (PermissionError, subprocess.CalledProcessError):
        pytest.skip("an ordinary user can't reach this interpreter")
    with tempfile.TemporaryDirectory() as folder:
        probe(landlock.version(), Path(folder), **NOBODY)


def verdict(program, architecture, number, *arguments):
    data = struct.pack("<IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    instructions, position, held = list(struct.iter_unpack("HBBI", program)), 0, 0
    while True:
        operation, if_true, if_false, operand = instructions[position]
        position += 1
        if operation == 0x20:
            [held] = struct.unpack_from("<I", data, operand)
        elif operation == 0x54:
            held &= operand
        elif operation == 0x15:
            position += if_true if held == operand else if_false
        else:
            assert operation == 0x06
            return operand


@pytest.mark.parametrize("architecture", HEADERS)
def test_the_filter_allows_the_named_calls_by_the_kernels_numbers_and_no_others(architecture):
    header = Path("/usr/include", HEADERS[architecture])
    if not header.exists():
        pytest.skip("the kernel's headers are not installed")
    numbers = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())}
    numbers.setdefault("newfstatat", numbers.get("fstatat"))
    program = seccomp.program(architecture)

    def ask(name, *arguments):
        return verdict(program, AUDIT[architecture], numbers[name], *arguments)

    allowed = {number for number in range(1024) if verdict(program, AUDIT[architecture], number) == ALLOW}
    assert allowed == {numbers[name] for name in {*seccomp._ALWAYS, *seccomp._SOMETIMES} - {"clone"} if name in numbers}
    assert ask("clone", 0x10000) == ALLOW
    assert {ask("openat", 0, 0, os.O_TRUNC), ask("mmap", 0, 0, 0, 1), ask("prlimit64", 7), ask("fcntl", 0, 8)} == {
        REFUSE
    }
    assert ask("clone3") == 0x50000 | errno.ENOSYS
    assert verdict(program, 0x40000003, numbers["read"]) == KILL

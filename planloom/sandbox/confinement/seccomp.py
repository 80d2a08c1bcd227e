"""A seccomp allow-list: computing, reading open files, threads, and the one socket that a worker already has.

Any other system call fails with EPERM, which a plan sees as an ordinary PermissionError.
"""

import ctypes
import errno
import os
import struct

from planloom.sandbox.confinement import linux

# Numbers on (x86-64, aarch64). The second has dropped some of the older calls.
Numbers = tuple[int, int | None]

_ALWAYS: dict[str, Numbers] = {
    "read": (0, 63),
    "write": (1, 64),
    "readv": (19, 65),
    "writev": (20, 66),
    "pread64": (17, 67),
    "sendto": (44, 206),
    "recvfrom": (45, 207),
    "poll": (7, None),
    "ppoll": (271, 73),
    "close": (3, 57),
    "lseek": (8, 62),
    # Importing needs these. Landlock doesn't cover them, so a known path's size and dates can be seen.
    "stat": (4, None),
    "lstat": (6, None),
    "fstat": (5, 80),
    "newfstatat": (262, 79),
    "statx": (332, 291),
    "getdents64": (217, 61),
    "getcwd": (79, 17),
    "brk": (12, 214),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "mprotect": (10, 226),
    "madvise": (28, 233),
    "futex": (202, 98),
    "set_robust_list": (273, 99),
    "rseq": (334, 293),
    "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132),
    "restart_syscall": (219, 128),
    "setitimer": (38, 103),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "gettimeofday": (96, 169),
    "time": (201, None),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    "getpid": (39, 172),
    "getppid": (110, 173),
    "gettid": (186, 178),
    "getuid": (102, 174),
    "geteuid": (107, 175),
    "getgid": (104, 176),
    "getegid": (108, 177),
    "getrandom": (318, 278),
    "getrusage": (98, 165),
    "sysinfo": (99, 179),
    "exit": (60, 93),
    "exit_group": (231, 94),
}

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CLONE_THREAD = 0x10000
_MAP_SHARED = 0x1

# Allowed only when argument[position] & mask == value.
_SOMETIMES: dict[str, tuple[Numbers, int, int, int]] = {
    # Landlock lets O_TRUNC through before its third version.
    "open": ((2, None), 1, _WRITING, 0),
    "openat": ((257, 56), 2, _WRITING, 0),
    # Shared pages outlive their mapping, and so would escape the memory limit.
    "mmap": ((9, 222), 3, _MAP_SHARED, 0),
    # F_DUPFD, F_GETFD, F_SETFD and F_GETFL. Later commands take locks and send signals.
    "fcntl": ((72, 25), 1, 0xFFFFFFFC, 0),
    "clone": ((56, 220), 0, _CLONE_THREAD, _CLONE_THREAD),
    # Its own limits, which without capabilities it can't raise past the hard ones.
    "prlimit64": ((302, 261), 0, 0xFFFFFFFF, 0),
}

# Its flags are behind a pointer, where a filter can't look. On ENOSYS the C library falls back to clone.
_CLONE3 = 435

_AUDIT_ARCHITECTURE = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2
_INSTRUCTION = struct.Struct("HBBI")


def available() -> bool:
    try:
        linux.prctl(_PR_SET_SECCOMP, _MODE_FILTER, None)
    except OSError as error:
        # A kernel that has filters gets as far as finding that there is no program.
        return error.errno == errno.EFAULT
    return False


def program(architecture: linux.Architecture) -> bytes:
    """The filter for this architecture, as classic BPF."""
    column = 0 if architecture == "x86_64" else 1

    def do(operation: int, operand: int) -> bytes:
        return _INSTRUCTION.pack(operation, 0, 0, operand)

    def when(value: int, *then: bytes) -> bytes:
        block = b"".join(then)
        return _INSTRUCTION.pack(_JUMP_IF_EQUAL, 0, len(block) // _INSTRUCTION.size, value) + block

    allow, refuse = do(_RETURN, _ALLOW), do(_RETURN, _FAIL | errno.EPERM)
    rules = [when(_CLONE3, do(_RETURN, _FAIL | errno.ENOSYS))]
    for numbers, position, mask, value in _SOMETIMES.values():
        if (number := numbers[column]) is not None:
            argument = do(_LOAD, _ARGUMENTS_AT + 8 * position)
            rules.append(when(number, argument, do(_AND, mask), when(value, allow), refuse))
    rules += [when(number, allow) for numbers in _ALWAYS.values() if (number := numbers[column]) is not None]
    # The 32-bit entry gives the same numbers other meanings.
    native = when(_AUDIT_ARCHITECTURE[architecture], do(_LOAD, _NUMBER_AT), *rules, refuse)
    return do(_LOAD, _ARCHITECTURE_AT) + native + do(_RETURN, _KILL)


def enter(instructions: bytes) -> None:
    held = ctypes.create_string_buffer(instructions)
    description = struct.pack("HP", len(instructions) // _INSTRUCTION.size, ctypes.addressof(held))
    linux.prctl(_PR_SET_SECCOMP, _MODE_FILTER, description)

"""The system calls that can touch a store, and the seccomp filter that reports them."""

import errno
import struct
from typing import NamedTuple

PRIVATE_FD = 1020
"""Calls on this descriptor and the next go unreported, as on standard error."""

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
SECCOMP_NUMBERS = {"x86_64": 317, "aarch64": 277}
F_GETLK, F_SETLK, F_SETLKW = 5, 6, 7
F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW = 36, 37, 38
_LOCK_COMMANDS = (F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW)
_IO_URING_SETUP = 425


class SystemCall(NamedTuple):
    """`verb` is what it does. The other fields after the numbers are positions of arguments."""

    name: str
    x86_64: int
    aarch64: int | None
    verb: str
    paths: tuple[tuple[int | None, int], ...] = ()
    """For each path, its folder's descriptor (None for the working directory) and its text."""
    fd: int = 0
    flags: int | None = None
    only_if: tuple[int, tuple[int, ...]] | None = None
    """An argument, and the only values of it that are worth a report."""


_PATH = ((None, 0),)
_PATH_AT = ((0, 1),)
_TWO_PATHS = ((None, 0), (None, 1))
_TWO_PATHS_AT = ((0, 1), (2, 3))

CALLS = (
    SystemCall("open", 2, None, "open", _PATH, flags=1),
    SystemCall("creat", 85, None, "open", _PATH),
    SystemCall("openat", 257, 56, "open", _PATH_AT, flags=2),
    SystemCall("openat2", 437, 437, "open", _PATH_AT),
    SystemCall("stat", 4, None, "stat", _PATH),
    SystemCall("lstat", 6, None, "stat", _PATH),
    SystemCall("fstat", 5, 80, "stat"),
    SystemCall("newfstatat", 262, 79, "stat", _PATH_AT),
    SystemCall("statx", 332, 291, "stat", _PATH_AT),
    SystemCall("access", 21, None, "stat", _PATH),
    SystemCall("faccessat", 269, 48, "stat", _PATH_AT),
    SystemCall("faccessat2", 439, 439, "stat", _PATH_AT),
    SystemCall("readlink", 89, None, "stat", _PATH),
    SystemCall("readlinkat", 267, 78, "stat", _PATH_AT),
    SystemCall("lseek", 8, 62, "stat", only_if=(2, (2,))),
    SystemCall("inotify_add_watch", 254, 27, "watch", ((None, 1),)),
    SystemCall("getdents64", 217, 61, "list"),
    SystemCall("mkdir", 83, None, "mkdir", _PATH),
    SystemCall("mkdirat", 258, 34, "mkdir", _PATH_AT),
    SystemCall("mknod", 133, None, "make", _PATH),
    SystemCall("mknodat", 259, 33, "make", _PATH_AT),
    SystemCall("symlink", 88, None, "make", ((None, 1),)),
    SystemCall("symlinkat", 266, 36, "make", ((1, 2),)),
    SystemCall("link", 86, None, "link", _TWO_PATHS),
    SystemCall("linkat", 265, 37, "link", _TWO_PATHS_AT),
    SystemCall("rename", 82, None, "rename", _TWO_PATHS),
    SystemCall("renameat", 264, 38, "rename", _TWO_PATHS_AT),
    SystemCall("renameat2", 316, 276, "rename", _TWO_PATHS_AT),
    SystemCall("rmdir", 84, None, "remove", _PATH),
    SystemCall("unlink", 87, None, "remove", _PATH),
    SystemCall("unlinkat", 263, 35, "remove", _PATH_AT),
    SystemCall("utimensat", 280, 88, "touch", _PATH_AT),
    SystemCall("chmod", 90, None, "touch", _PATH),
    SystemCall("fchmodat", 268, 53, "touch", _PATH_AT),
    SystemCall("fchmod", 91, 52, "touch"),
    SystemCall("setxattr", 188, 5, "touch", _PATH),
    SystemCall("lsetxattr", 189, 6, "touch", _PATH),
    SystemCall("fsetxattr", 190, 7, "touch"),
    SystemCall("removexattr", 197, 14, "touch", _PATH),
    SystemCall("lremovexattr", 198, 15, "touch", _PATH),
    SystemCall("fremovexattr", 199, 16, "touch"),
    SystemCall("getxattr", 191, 8, "stat", _PATH),
    SystemCall("lgetxattr", 192, 9, "stat", _PATH),
    SystemCall("fgetxattr", 193, 10, "stat"),
    SystemCall("read", 0, 63, "read"),
    SystemCall("pread64", 17, 67, "read"),
    SystemCall("readv", 19, 65, "read"),
    SystemCall("preadv", 295, 69, "read"),
    SystemCall("preadv2", 327, 286, "read"),
    SystemCall("write", 1, 64, "write"),
    SystemCall("pwrite64", 18, 68, "write"),
    SystemCall("writev", 20, 66, "write"),
    SystemCall("pwritev", 296, 70, "write"),
    SystemCall("pwritev2", 328, 287, "write"),
    SystemCall("sendto", 44, 206, "write"),
    SystemCall("sendmsg", 46, 211, "write"),
    SystemCall("sendfile", 40, 71, "write"),
    SystemCall("copy_file_range", 326, 285, "write", fd=2),
    SystemCall("fallocate", 285, 47, "write"),
    SystemCall("truncate", 76, 45, "truncate", _PATH),
    SystemCall("ftruncate", 77, 46, "truncate"),
    SystemCall("fsync", 74, 82, "sync"),
    SystemCall("fdatasync", 75, 83, "sync"),
    SystemCall("flock", 73, 32, "lock"),
    SystemCall("fcntl", 72, 25, "lock", only_if=(1, _LOCK_COMMANDS)),
    SystemCall("close", 3, 57, "close"),
    SystemCall("connect", 42, 203, "connect"),
    SystemCall("mmap", 9, 222, "share", fd=4),
    SystemCall("shmat", 30, 196, "share"),
    SystemCall("nanosleep", 35, 101, "sleep"),
    SystemCall("clock_nanosleep", 230, 115, "sleep"),
    SystemCall("select", 23, None, "sleep", only_if=(0, (0,))),
    SystemCall("pselect6", 270, 72, "sleep", only_if=(0, (0,))),
    SystemCall("poll", 7, None, "sleep", only_if=(1, (0,))),
    SystemCall("ppoll", 271, 73, "sleep", only_if=(1, (0,))),
)

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NO_FD = 2**32 - 1
_ALLOW, _REPORT, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_QUIET_FDS = (2, PRIVATE_FD, PRIVATE_FD + 1, _NO_FD)

_Code = list[tuple[int, int, int, int]]


def by_number(machine: str) -> dict[int, SystemCall]:
    return {number: call for call in CALLS if (number := getattr(call, machine)) is not None}


def filter_program(machine: str) -> bytes:
    """Classic BPF. io_uring would carry I/O past the filter, so it is made to look absent."""
    calls = [(_LOAD, 0, 0, _NUMBER_AT), *_when(_IO_URING_SETUP, _answer(_FAIL | errno.ENOSYS))]
    for number, call in by_number(machine).items():
        calls += _when(number, _decide(call))
    code = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_JUMP_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        *_answer(_ALLOW),
        *calls,
        *_answer(_ALLOW),
    ]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code)


def _decide(call: SystemCall) -> _Code:
    if call.only_if:
        return _by_argument(*call.only_if, _REPORT, otherwise=_ALLOW)
    if call.paths or call.verb == "sleep" or call.name == "shmat":
        return _answer(_REPORT)
    return _by_argument(call.fd, _QUIET_FDS, _ALLOW, otherwise=_REPORT)


def _by_argument(position: int, values: tuple[int, ...], action: int, otherwise: int) -> _Code:
    tests = [line for value in values for line in _when(value, _answer(action))]
    return [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position), *tests, *_answer(otherwise)]


def _when(value: int, code: _Code) -> _Code:
    return [(_JUMP_IF_EQUAL, 0, len(code), value), *code]


def _answer(action: int) -> _Code:
    return [(_RETURN, 0, 0, action)]

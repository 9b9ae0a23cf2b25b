"""Builds the seccomp filter, in classic BPF, that reports the calls of `syscalls.py` to us."""

import errno
import resource
import struct

from mailwright_sim.stepping.linux.syscalls import NEWEST_KNOWN, SystemCall, by_number

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
SECCOMP_NUMBERS = {"x86_64": 317, "aarch64": 277}

_HIGHEST_PRIVATE_FD = 1020
_IO_URING_SETUP = 425
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_GREATER, _RETURN = 0x20, 0x15, 0x25, 0x06
_NO_FD = 2**32 - 1
_ALLOW, _REPORT, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16

_Code = list[tuple[int, int, int, int]]


def private_fd() -> int:
    """Calls on this descriptor and the next go unreported, so the harness keeps them for itself."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(_HIGHEST_PRIVATE_FD, limit - 2) if limit > 0 else _HIGHEST_PRIVATE_FD


def unreported_fds() -> tuple[int, ...]:
    return 2, private_fd(), private_fd() + 1


def filter_program(machine: str) -> bytes:
    code = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_JUMP_IF_EQUAL, 1, 0, ARCHITECTURES[machine]),
        *_answer(_REPORT),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_JUMP_IF_GREATER, 0, 1, NEWEST_KNOWN),
        *_answer(_REPORT),
        *_when(_IO_URING_SETUP, _answer(_FAIL | errno.ENOSYS)),
    ]
    for number, call in by_number(machine).items():
        code += _when(number, _decide(call))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in code + _answer(_ALLOW))


def _decide(call: SystemCall) -> _Code:
    if call.only_if:
        return _by_argument(*call.only_if, _REPORT, otherwise=_ALLOW)
    if call.unless:
        return _by_argument(*call.unless, _ALLOW, otherwise=_REPORT)
    if call.paths or call.fd is None:
        return _answer(_REPORT)
    return _by_argument(call.fd, (*unreported_fds(), _NO_FD), _ALLOW, otherwise=_REPORT)


def _by_argument(position: int, values: tuple[int, ...], action: int, otherwise: int) -> _Code:
    tests = [line for value in values for line in _when(value, _answer(action))]
    return [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * position), *tests, *_answer(otherwise)]


def _when(value: int, code: _Code) -> _Code:
    return [(_JUMP_IF_EQUAL, 0, len(code), value), *code]


def _answer(action: int) -> _Code:
    return [(_RETURN, 0, 0, action)]

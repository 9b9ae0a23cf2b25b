"""The command line's input and output. Nothing printed here can drive a terminal."""

import codecs
import contextlib
import os
import sys

import msgspec

from mailwright import _config, _text
from mailwright._errors import MailwrightError

_closed_at_start: set[int] = set()


def prepare_streams() -> None:
    """Plug each closed standard stream, or a file of the store would be given its number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
        _closed_at_start.add(descriptor)
    os.close(descriptor)


def write(text: str) -> None:
    """Write to stdout, unbuffered: when this returns, the text has been handed over."""
    if 1 in _closed_at_start:
        raise MailwrightError("cannot write to standard output: it is closed")
    try:
        _write_all(1, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise MailwrightError(f"cannot write to standard output: {error.strerror}") from error


def _write_all(descriptor: int, content: bytes) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(content)


def say(text: str) -> None:
    write(_text.printable(text) + "\n")


def say_json(value: object) -> None:
    import json

    write(json.dumps(msgspec.to_builtins(value), indent=2) + "\n")


def say_table(rows: list[list[str]]) -> None:
    cells = [[_text.one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def note(text: str) -> None:
    """One line on stderr."""
    with contextlib.suppress(OSError):
        _write_all(2, f"{_text.one_line(text)}\n".encode())


def warn(text: str) -> None:
    note(f"Warning: {text}")


def load_config() -> _config.Config:
    """The global config, after a warning about each project file that tries to stand in for it."""
    for warning in _config.project_warnings():
        warn(warning)
    return _config.load_config()


def read_body(argument: str, max_bytes: int) -> str:
    """A message as given, or for `-` from stdin, which is read no further than the limit."""
    if argument != "-":
        return argument
    if 0 in _closed_at_start:
        raise MailwrightError("cannot read standard input: it is closed")
    try:
        content = sys.stdin.buffer.read(len(codecs.BOM_UTF8) + max_bytes + 1)
    except OSError as error:
        raise MailwrightError(f"cannot read standard input: {error.strerror}") from error
    if len(content.removeprefix(codecs.BOM_UTF8)) > max_bytes:
        raise _text.too_large(max_bytes)
    return content.decode("utf-8-sig", errors="surrogateescape")

"""Spares each agent of a Python backend most of its import, without running that here.

A backend may keep something of one process at its import, so every agent has to import it. But a
fork server can import the standard library's modules for it, and compile its sources.
"""

import contextlib
import functools
import importlib
import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType


def preload(load: Callable[[], object]) -> None:
    """A child calls `load`, and tells what that took. If it fails, each agent will say why."""
    SourceFileLoader.source_to_code = _source_to_code  # type: ignore[assignment, method-assign]
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            load()
            os.write(writing, json.dumps([list(sys.modules), _compiled]).encode() + b"\n")
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as report:
        modules, sources = json.loads(report.readline() or "[[], []]")
    os.waitpid(child, 0)
    for name in modules:
        if name.partition(".")[0] in sys.stdlib_module_names:
            with contextlib.suppress(ImportError):
                importlib.import_module(name)
    for path in sources:
        with contextlib.suppress(OSError, SyntaxError):
            _compile(Path(path).read_bytes(), path)


_compiled: list[str] = []


def _source_to_code(_: SourceFileLoader, data: bytes, path: str, **__: int) -> CodeType:
    return _compile(data, path)


@functools.cache
def _compile(source: bytes, path: str) -> CodeType:
    _compiled.append(path)
    return compile(source, path, "exec", dont_inherit=True)

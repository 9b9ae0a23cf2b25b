"""Serves a Python backend over the protocol. Its one argument is `module:factory`."""

import fcntl
import inspect
import json
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from mailwright_sim.clock.frozen import FrozenClock
from mailwright_sim.protocol import REQUESTS, VERSION

_PROFILE_ATTRIBUTES = (
    "name",
    "claims",
    "limits",
    "clock",
    "handover",
    "lease_ms",
    "single_reader",
    "lock_expiry_ms",
)


class PythonAdapter:
    """Turns requests into calls of a backend's methods, with the clock frozen at `now`."""

    def __init__(self, backend: object, clock: FrozenClock) -> None:
        self._backend = backend
        self._clock = clock
        self._methods = {
            op: _bind(op, getattr(backend, op))
            for op in REQUESTS
            if op != "hello" and callable(getattr(backend, op, None))
        }
        clock.freeze()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            result = self._perform(request)
            outcome = {"ok": {} if result is None else msgspec.to_builtins(result)}
        except Exception as error:
            if refusal := getattr(error, "refusal", None):
                outcome = {"refused": refusal, "detail": str(error)}
            else:
                _log(error)
                outcome = {"error": f"{type(error).__name__}: {error}"}
        return {"seq": request["seq"], **outcome}

    def _perform(self, request: dict[str, Any]) -> object:
        if request["op"] == "hello":
            return self._profile()
        method = self._methods[request["op"]]
        if request["op"] != "wait_mail":
            self._clock.move_to(request["now"])
            return method(request)
        self._clock.thaw()
        try:
            return method(request)
        finally:
            self._clock.freeze()

    def _profile(self) -> dict[str, Any]:
        declared = {
            name: value
            for name in _PROFILE_ATTRIBUTES
            if (value := getattr(self._backend, name, None)) is not None and not callable(value)
        }
        defaults = {"name": type(self._backend).__name__, "clock": True}
        return {**defaults, **declared, "protocol": VERSION, "operations": list(self._methods)}


def _log(error: Exception) -> None:
    """Print the traceback from where it enters the backend."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(error.with_traceback(frames))


def _bind(op: str, method: Callable[..., object]) -> Callable[[dict[str, Any]], object]:
    """Arrange for a method to get just the fields that it names."""
    offered = [*REQUESTS[op].__struct_fields__, "now"]
    wanted = []
    for parameter in inspect.signature(method).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            wanted = offered
        elif parameter.name in offered:
            wanted.append(parameter.name)
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"{op}() takes `{parameter.name}`, but that request has only: {', '.join(offered)}"
            )
    return lambda request: method(**{name: request[name] for name in wanted})


def load(target: str) -> Callable[[], object]:
    sys.path.append(str(Path.cwd()))
    sys.dont_write_bytecode = True
    factory: Callable[[], object] = pkgutil.resolve_name(target)
    return factory


def serve(
    target: str, clock: FrozenClock, factory: Callable[[], object] | None = None, lowest_fd: int = 3
) -> None:
    """The pipes move to `lowest_fd` or above, out of reach of what the backend reads and prints."""
    requests = os.fdopen(fcntl.fcntl(0, fcntl.F_DUPFD_CLOEXEC, lowest_fd), "rb")
    replies = os.fdopen(fcntl.fcntl(1, fcntl.F_DUPFD_CLOEXEC, lowest_fd), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        adapter = PythonAdapter((factory or load(target))(), clock)
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f" ({Path(last.filename).name}, line {last.lineno})" if last.line else ""
        sys.exit(f"cannot load {target}: {type(error).__name__}: {error}{place}")
    for line in requests:
        replies.write(json.dumps(adapter.answer(json.loads(line))).encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1], FrozenClock())

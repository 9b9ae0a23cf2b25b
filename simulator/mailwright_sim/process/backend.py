"""How to start a backend's processes."""

import shlex
import sys
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Backend:
    """`options` reach the backend through the protocol, and so stay out of process listings."""

    argv: tuple[str, ...]
    options: dict[str, str] = field(default_factory=dict)
    python_target: str | None = None
    fork_safe: bool = False

    @classmethod
    def command(cls, line: str, options: dict[str, str] | None = None) -> "Backend":
        """A program that speaks the protocol. The line is split as by a shell, but run by none."""
        argv = tuple(shlex.split(line))
        if not argv:
            raise ValueError("the command is empty")
        return cls(argv, options or {})

    @classmethod
    def python(
        cls, target: str, options: dict[str, str] | None = None, *, fork_safe: bool = False
    ) -> "Backend":
        """A Python backend, given as `module:factory`.

        With `fork_safe` the module is imported once and every agent is forked from there, which is
        far quicker. Neither the import nor a spare call of the factory may then leave anything
        behind that belongs to one process, such as its id, a thread or a connection.
        """
        module, _, factory = target.partition(":")
        if not (module and factory):
            raise ValueError(f"expected module:factory, got {target!r}")
        argv = (sys.executable, "-P", "-m", "mailwright_sim.adapters.python", target)
        return cls(argv, options or {}, target, fork_safe)

"""What `--backend SPEC` stands for."""

from mailwright_conformance.planted import planted_backend
from mailwright_sim.process.backend import Backend

FORMS = "files, sqlite, postgresql://…, planted:NAME, python:module:factory or cmd:COMMAND"


def resolve(spec: str, options: dict[str, str] | None = None) -> Backend:
    """Raises ValueError for a spec that names no backend."""
    options = options or {}
    kind, _, rest = spec.partition(":")
    match kind:
        case "files" | "sqlite" if not rest:
            return Backend.python(f"mailwright.backend:{kind}", options, fork_safe=True)
        case "postgresql" | "postgres":
            return Backend.python(
                "mailwright.backend:postgres", {**options, "url": spec}, fork_safe=True
            )
        case "planted":
            return planted_backend(rest, options)
        case "python":
            return Backend.python(rest, options)
        case "cmd":
            return Backend.command(rest, options)
    raise ValueError(f"{kind!r} is not a backend: use {FORMS}")

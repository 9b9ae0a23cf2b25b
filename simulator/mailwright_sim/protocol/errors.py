"""What can go wrong between the harness and a backend."""

from mailwright_sim.protocol import Refusal


class Refused(Exception):
    """Raise this in a Python backend to refuse a request."""

    def __init__(self, refusal: Refusal, detail: str = "") -> None:
        super().__init__(detail or refusal)
        self.refusal = refusal


class BackendError(Exception):
    """The backend did not keep to the protocol, so nothing can be said about the rules."""

    def __init__(self, cause: str, stderr: str = "") -> None:
        super().__init__(cause, stderr)
        self.cause = cause
        self.stderr = stderr

    def __str__(self) -> str:
        return self.cause

"""The library's errors, split by who has to act."""

from collections.abc import Collection


class MailwrightError(Exception):
    """Base of all that the library raises on purpose. Its text is one line that names the cause."""


class Refused(MailwrightError):
    """A rule forbade the request, so the caller has to act. `refusal` is a stable code."""

    def __init__(self, refusal: str, reason: str) -> None:
        super().__init__(refusal, reason)
        self.refusal = refusal
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


class ConfigError(MailwrightError):
    """A setting is wrong, so the person who wrote it has to act."""


class StoreError(MailwrightError):
    """The store could not be read or written, so whoever runs the machine has to act."""


class StoreTimeout(StoreError):
    """A lock stayed held, or a server stayed silent, until the deadline."""


def did_you_mean(word: str, known: Collection[str]) -> str | None:
    """A hint that names the known word most like a mistyped one, or None if none is close."""
    if not known:
        return None
    import difflib

    close = difflib.get_close_matches(word, known, n=1, cutoff=0.66)
    return f"did you mean {close[0]}?" if close else None

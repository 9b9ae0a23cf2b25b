"""Sessions that can reach each other. Start with `open_sessions` and docs/sessions/library.md."""

from mailwright.sessions._api.session import Session
from mailwright.sessions._api.sessions import Sessions, open_sessions
from mailwright.sessions._api.tools import Tool
from mailwright.sessions._api.verbs import Verbs
from mailwright.sessions._records import Notice
from mailwright.sessions._results import (
    Arrivals,
    Envelope,
    Landed,
    Mention,
    Reading,
    SessionInfo,
    Turn,
    Waiting,
)

__all__ = [
    "Arrivals",
    "Envelope",
    "Landed",
    "Mention",
    "Notice",
    "Reading",
    "Session",
    "SessionInfo",
    "Sessions",
    "Tool",
    "Turn",
    "Verbs",
    "Waiting",
    "open_sessions",
]

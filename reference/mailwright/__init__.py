"""A mailbox for AI agents. Start with `open_mailbox`; docs/mailbox/library.md is the guide."""

from mailwright._config import Settings
from mailwright._errors import ConfigError, MailwrightError, Refused, StoreError
from mailwright._handover import Claim
from mailwright._mailbox import Mailbox, open_mailbox
from mailwright._records import Delivery, LiveRun, Message, Sent, Unreadable
from mailwright._run import Run
from mailwright._stores import open_store
from mailwright._taint import Taint
from mailwright._tool import Tool

__all__ = [
    "Claim",
    "ConfigError",
    "Delivery",
    "LiveRun",
    "Mailbox",
    "MailwrightError",
    "Message",
    "Refused",
    "Run",
    "Sent",
    "Settings",
    "StoreError",
    "Taint",
    "Tool",
    "Unreadable",
    "open_mailbox",
    "open_store",
]

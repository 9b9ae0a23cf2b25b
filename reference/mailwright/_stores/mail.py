"""The part of a store that holds mailboxes."""

from typing import Protocol


class MailStore(Protocol): ...

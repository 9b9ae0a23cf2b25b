"""Rules for texts, names and taint that the mailbox and sessions models share."""

import re
from typing import NamedTuple

from mailwright_conformance.limits import NAME_CHARACTERS
from mailwright_sim.protocol import Refusal, Taint

PRIVATE, UNTRUSTED, BOTH = 1, 2, 3

is_name = re.compile(rf"[a-z0-9_-]{{1,{NAME_CHARACTERS}}}").fullmatch
is_plain = re.compile(r"[!-~]([ -~]*[!-~])?").fullmatch
is_unstorable = re.compile("[\0\ud800-\udfff]").search
_looks_blank = re.compile("[\\s\u180e\u200b-\u200d\u2060\ufeff]*").fullmatch


class Taints(NamedTuple):
    """The taints that a message or a conversation may have, as bounds on its flags.

    `least` is a bit mask of the flags that it surely has, and `most` of those that it may have.
    """

    least: int
    most: int

    def merged(self, other: "Taints") -> "Taints":
        return Taints(self.least | other.least, self.most | other.most)

    def perhaps(self, other: "Taints") -> "Taints":
        """The bounds if `other` may or may not have been merged in."""
        return Taints(self.least, self.most | other.most)

    def allow(self, flags: int) -> bool:
        return self.least & ~flags == 0 and flags & ~self.most == 0

    def __str__(self) -> str:
        words = ("clean", "private", "untrusted", "private and untrusted")
        return " or ".join(word for flags, word in enumerate(words) if self.allow(flags))


CLEAN, UNKNOWN, ANY_TAINT = Taints(0, 0), Taints(BOTH, BOTH), Taints(0, BOTH)


def exactly(private: bool, untrusted: bool) -> Taints:
    flags = private * PRIVATE | untrusted * UNTRUSTED
    return Taints(flags, flags)


def flags_of(taint: Taint) -> int:
    return taint.private * PRIVATE | taint.untrusted * UNTRUSTED


def size_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def text_refusals(
    text: str, max_bytes: int | None
) -> tuple[list[Refusal], list[Refusal], dict[Refusal, str]]:
    """The refusals that a text must get, those that it may get, and overrides of their rules."""
    must: list[Refusal] = []
    may: list[Refusal] = []
    rules: dict[Refusal, str] = {}
    if max_bytes is not None and size_bytes(text) > max_bytes:
        must.append("too-large")
    if not text.strip(" \t\r\n"):
        must.append("bad-text")
    elif not is_plain(text):
        rules["bad-text"] = "text.exact"
        if is_unstorable(text):
            must.append("bad-text")
        elif _looks_blank(text):
            may.append("bad-text")
    return must, may, rules

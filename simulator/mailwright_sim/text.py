"""Small pieces of wording that every part of the harness shares."""

import difflib
from collections.abc import Iterable


def printable(text: str) -> str:
    """The text with every control character but the line feed spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def did_you_mean(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """The end of an error message about a misspelt word: a colon and the closest known one."""
    close = difflib.get_close_matches(word, list(known), n=1)
    hint = f"did you mean {close[0]}?" if close else otherwise
    return f": {hint}" if hint else ""

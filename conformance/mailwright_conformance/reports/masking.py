"""Keeps passwords out of all that is shown or saved."""

import re

_SECRET = r"(?:password|passwd|secret|token)"
_PATTERNS = [
    re.compile(rf"({_SECRET}=)[^\s&'\"]+", re.IGNORECASE),
    re.compile(r"(://[^/\s:@]*:)[^@/\n]*(?=@)"),
    re.compile(r"(://[^/\s:@]*:)[^\s\"]*(?=@)"),
    re.compile(rf'({_SECRET}": ?")(?:[^"\\]|\\.)*', re.IGNORECASE),
]


def without_passwords(text: str) -> str:
    """Mask a URL's password, and the value of a setting whose name ends like a secret's."""
    for pattern in _PATTERNS:
        text = pattern.sub(r"\1***", text)
    return text

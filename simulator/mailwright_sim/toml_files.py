"""Reads the TOML files that users write: scenarios, replays, baselines and settings."""

import tomllib
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 4 * 1024 * 1024


class BadFile(ValueError):
    """A file cannot be used. The text says why, and leaves it to the caller to name the file."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadFile(f"cannot read it: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise BadFile(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise BadFile("its arrays or tables are nested too deeply") from None
    except ValueError as error:
        raise BadFile(f"it is not TOML in UTF-8: {error}") from None

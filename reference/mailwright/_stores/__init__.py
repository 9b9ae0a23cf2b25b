"""Where mail and sessions are kept."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mailwright._errors import MailwrightError
from mailwright._stores.interface import Store

if TYPE_CHECKING:
    from random import Random


def open_store(store: str, directory: Path, random: "Random | None" = None) -> Store:
    """Open `files` or `sqlite` in `directory`, or a PostgreSQL URL. Tokens come from `random`."""
    check_platform()
    kind = store if store in ("files", "sqlite") else "postgres"
    module = importlib.import_module(f"{__name__}.{kind}")
    opened: Store = module.connect(store if kind == "postgres" else directory, random)
    return opened


def check_platform() -> None:
    if sys.platform in ("win32", "cygwin"):
        raise MailwrightError("mailwright runs on Linux and macOS; on Windows, use it inside WSL")

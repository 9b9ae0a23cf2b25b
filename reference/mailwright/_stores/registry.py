"""The list of stores, and what a `store` setting means. Add a new store to `_KINDS`."""

import importlib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from mailwright._common.errors import ConfigError, MailwrightError
from mailwright._common.toml_tables import Allowed
from mailwright._stores.interface.store import Store

if TYPE_CHECKING:
    from random import Random


class _Kind(Struct, frozen=True):
    """A kind of store. A setting picks it by its `name`, or else by a URL with one of `schemes`.

    `opener` is imported on first use. It is called with the store's folder, or else its URL, and
    a source of randomness.
    """

    opener: str
    name: str | None = None
    schemes: tuple[str, ...] = ()


_KINDS = (
    _Kind("mailwright._stores.files.store:FileStore", name="files"),
    _Kind("mailwright._stores.sqlite.store:SqliteStore", name="sqlite"),
    _Kind("mailwright._stores.postgres:connect", schemes=("postgresql://", "postgres://")),
)


def _kind_of(setting: object) -> _Kind | None:
    return next(
        (k for k in _KINDS if setting == k.name or str(setting).startswith(k.schemes)), None
    )


_CHOICES = [f'"{kind.name}"' if kind.name else f'a "{kind.schemes[0]}" URL' for kind in _KINDS]
STORES = Allowed(f"{', '.join(_CHOICES[:-1])} or {_CHOICES[-1]}", _kind_of, secret=True)
"""The values that the config's `store` may have."""


def open_store(store: str, directory: Path, random: "Random | None" = None) -> Store:
    """Open `files` or `sqlite` in `directory`, or a PostgreSQL URL. Tokens come from `random`."""
    check_platform()
    if not (kind := _kind_of(store)):
        raise ConfigError(f"the store must be {STORES.description}")
    module, _, name = kind.opener.partition(":")
    opener = getattr(importlib.import_module(module), name)
    opened: Store = opener(directory if kind.name else store, random)
    return opened


def without_password(store: str) -> str:
    """A `store` setting that is safe to print. A URL loses its password and its parameters."""
    if "@" in store.partition("?")[2]:  # Either the login or a parameter may hold the password.
        return "postgresql://..."
    return re.sub(r"(://[^:/@]*):.*@", r"\1@", store, flags=re.DOTALL).partition("?")[0]


def check_platform() -> None:
    if sys.platform in ("win32", "cygwin"):
        raise MailwrightError("mailwright runs on Linux and macOS; on Windows, use it inside WSL")

"""Changes one key of the global config, and leaves the rest of the file as it is."""

import codecs
import os
import shutil
from collections.abc import MutableMapping
from pathlib import Path

from mailwright._common.config import config_path, parse_config, read_config
from mailwright._common.errors import ConfigError
from mailwright._common.system import disk
from mailwright._common.toml_tables import parse_toml
from mailwright._stores.registry import STORES, without_password


def set_key(key: str, value: str | bool) -> None:
    """Durably set a key under `[messages]`."""
    path = config_path()
    before = read_config(path)
    parse_toml(path, before).child("messages")
    after = _with_key(before, key, value)
    parse_config(path, after, STORES)
    may_be_secret = isinstance(value, str) and without_password(value) != value
    try:
        _save(path.resolve(), after, keep_mode=not may_be_secret)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error


def _with_key(content: bytes, key: str, value: object) -> bytes:
    """The config with a key set. Comments, line ends and a byte order mark are kept."""
    import tomlkit

    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    # tomlkit would run a new key into a last line that has no line break.
    document = tomlkit.parse(text and text.removesuffix("\n") + "\n")
    messages: MutableMapping[str, object] = document.setdefault("messages", tomlkit.table())
    messages[key] = value
    edited = tomlkit.dumps(document).encode()
    if b"\r\n" in content:
        edited = edited.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + edited if content.startswith(codecs.BOM_UTF8) else edited


def _save(path: Path, content: bytes, *, keep_mode: bool) -> None:
    """Replace the file atomically. Unless it keeps its mode, only its owner can read it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    disk.make_folder(path.parent)
    disk.write_synced(draft, content)
    if keep_mode and path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
    disk.sync_folder(path.parent)

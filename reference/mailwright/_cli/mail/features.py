"""`mailwright features`: turns messages on or off, and leaves the rest of the config as it is."""

import codecs
import os
import shutil
from collections.abc import MutableMapping
from pathlib import Path

import click

from mailwright._cli import opening
from mailwright._common.config import config_path, parse_config, read_config
from mailwright._common.errors import ConfigError
from mailwright._common.system import console, disk
from mailwright._common.toml_tables import parse_toml
from mailwright._stores.registry import STORES

_feature = click.argument("feature", type=click.Choice(["messages"]))


@click.group(invoke_without_command=True)
@click.pass_context
def features(context: click.Context) -> None:
    """Show whether messages are on, or turn them on or off."""
    if context.invoked_subcommand is None:
        _say_state()


@features.command()
@_feature
def enable(feature: str) -> None:
    """Turn a feature on in the global config."""
    _set_switch(on=True)


@features.command()
@_feature
def disable(feature: str) -> None:
    """Turn a feature off. Stored mail stays."""
    _set_switch(on=False)


def _say_state() -> None:
    config = opening.load_config()
    console.say(f"messages: {'on' if config.settings.enabled else 'off'} ({config.path})")


def _set_switch(*, on: bool) -> None:
    path = config_path()
    before = read_config(path)
    parse_toml(path, before).child("messages")
    after = _with_switch(before, on=on)
    parse_config(path, after, STORES)
    try:
        _save(path.resolve(), after)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error
    _say_state()


def _with_switch(content: bytes, *, on: bool) -> bytes:
    """The config with `enabled` set. Comments, line ends and a byte order mark are kept."""
    import tomlkit

    text = content.decode("utf-8-sig").replace("\r\n", "\n")
    # tomlkit would run a new key into a last line that has no line break.
    document = tomlkit.parse(text and text.removesuffix("\n") + "\n")
    messages: MutableMapping[str, object] = document.setdefault("messages", tomlkit.table())
    messages["enabled"] = on
    edited = tomlkit.dumps(document).encode()
    if b"\r\n" in content:
        edited = edited.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + edited if content.startswith(codecs.BOM_UTF8) else edited


def _save(path: Path, content: bytes) -> None:
    """Replace the file atomically, and keep its permissions."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    disk.make_folder(path.parent)
    disk.write_synced(draft, content)
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)
    disk.sync_folder(path.parent)

"""Lets the conformance suite drive this package: `python:mailwright.backend:files`, and so on."""

import pkgutil

import msgspec

from mailwright._common import safe_text
from mailwright.backend._mail import Backend
from mailwright.sessions._records import Record
from mailwright.sessions._rules.reading import storable


def files() -> Backend:
    return _make("_files:FilesBackend")


def sqlite() -> Backend:
    return _make("_sqlite:SqliteBackend")


def postgres() -> Backend:
    return _make("_postgres:PostgresBackend")


def _make(name: str) -> Backend:
    _warm_up()
    backend: Backend = pkgutil.resolve_name(f"{__name__}.{name}")()
    return backend


def _warm_up() -> None:
    """Do what the library leaves until first use, once for all processes forked from this one."""
    safe_text.quote(storable(b"x".decode("utf-8-sig")))
    for kind in Record.__subclasses__():
        msgspec.json.Decoder(kind)

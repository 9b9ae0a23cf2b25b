"""Reads a TOML file, and checks each table's keys against the values that they allow."""

import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

from mailwright._common.errors import ConfigError, did_you_mean


class Allowed(Struct, frozen=True):
    """The values that a key may have. Errors never quote the value of a `secret` key."""

    description: str
    test: Callable[[Any], object]
    secret: bool = False


def one_of(*choices: str) -> Allowed:
    return Allowed(" or ".join(f'"{choice}"' for choice in choices), choices.__contains__)


def whole_number(least: int, most: int) -> Allowed:
    return Allowed(
        f"a whole number from {least} to {most}",
        lambda value: type(value) is int and least <= value <= most,
    )


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and "\0" not in value


BOOLEAN = Allowed("true or false", lambda value: isinstance(value, bool))
TEXT = Allowed("text in quotes", _is_text)
TEXTS = Allowed(
    "a list of texts in quotes",
    lambda value: isinstance(value, list) and value and all(map(_is_text, value)),
)
TABLE = Allowed("a table", lambda value: isinstance(value, dict))


class Table(Struct, frozen=True):
    """One table of a config file. Its errors name the file, the key and what is allowed."""

    file: Path
    name: str
    values: dict[str, Any]

    def checked(self, keys: dict[str, Allowed], required: Collection[str] = ()) -> dict[str, Any]:
        """The table's values. Raises for an unknown key, a bad value or a missing key."""
        for key, value in self.values.items():
            if key not in keys:
                hint = f" ({guess})" if (guess := did_you_mean(key, keys)) else ""
                raise self.error(key, f"is not a setting{hint}; use {', '.join(keys)}")
            if not keys[key].test(value):
                found = "" if keys[key].secret else f", not {value!r:.60}"
                raise self.error(key, f"must be {keys[key].description}{found}")
        for key in required:
            if key not in self.values:
                raise self.error(key, f"is missing; it must be {keys[key].description}")
        return dict(self.values)

    def child(self, key: str) -> "Table":
        """The table under `key`, which is empty if the key is missing."""
        values = self.values.get(key, {})
        if not isinstance(values, dict):
            raise self.error(key, f"must be a table, headed [{self._dotted(key)}]")
        return Table(self.file, self._dotted(key), values)

    def children(self) -> dict[str, "Table"]:
        return {key: self.child(key) for key in self.values}

    def error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self.file}: {self._dotted(key)} {problem}")

    def _dotted(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key


def parse_toml(path: Path, content: bytes) -> Table:
    try:
        return Table(path, "", tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None

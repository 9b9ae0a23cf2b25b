"""The file of known failures. An entry is `RULE/CHECK`: the rule that one check found broken."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import tomlkit

from mailwright_conformance.results.settings import SettingsError, read_toml

FORMAT = 1


class Baseline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a search finds depends on `seed` and `effort`, so they are recorded."""

    format: int
    seed: int = 0
    effort: int = 1
    failures: list[str] = []

    def rules_failing(self, check: str) -> set[str]:
        return {rule for rule, _, name in map(split, self.failures) if name == check}


EMPTY = Baseline(FORMAT)


def entry(rule: str, check: str) -> str:
    return f"{rule}/{check}"


def split(text: str) -> tuple[str, str, str]:
    return text.partition("/")


def load(path: Path) -> Baseline:
    table = read_toml(path)
    if isinstance(version := table.get("format"), int) and version > FORMAT:
        raise SettingsError(f"{path} has format {version}, which needs a newer mailwright")
    try:
        return msgspec.convert(table, Baseline)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{path} is no baseline: {error}") from None


def save(path: Path, failures: Iterable[str], seed: int, effort: int) -> None:
    """Write these entries. Comments in the file stay, but for those of entries that go."""
    if path.exists():
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    else:
        document = tomlkit.parse("# Known failures of `mailwright check`.\n")
    document.update(format=FORMAT, seed=seed, effort=effort)
    entries = document.setdefault("failures", tomlkit.array()).multiline(True)
    wanted = set(failures)
    for index in reversed(range(len(entries))):
        if entries[index] not in wanted:
            del entries[index]
    entries.extend(sorted(wanted.difference(entries)))
    path.write_text(tomlkit.dumps(document), encoding="utf-8")

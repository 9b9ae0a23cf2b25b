"""The file of known failures. An entry is `RULE/CHECK`: the rule that one check found broken."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import tomlkit

from mailwright_conformance.results.settings import about_file
from mailwright_sim.toml_files import BadFile, read_toml

FORMAT = 1
EDITION = 2
"""Goes up with each release that adds checks."""


class Baseline(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The content of a baseline file.

    What a search finds depends on `seed` and `effort`, so they are recorded. So is the `edition` of
    the suite: a check that was added later is excused by any entry of the rule that it finds
    broken.
    """

    format: int
    seed: int = 0
    effort: int = 1
    edition: int = 1
    failures: list[str] = []

    def rules_failing(self, check: str | None) -> set[str]:
        """In this check, or with None in any."""
        return {rule for rule, name in map(split, self.failures) if check in (name, None)}


EMPTY = Baseline(FORMAT)


def entry(rule: str, check: str) -> str:
    return f"{rule}/{check}"


def split(text: str) -> tuple[str, str]:
    rule, _, check = text.partition("/")
    return rule, check


def load(path: Path) -> Baseline:
    with about_file(path):
        table = read_toml(path)
        if isinstance(version := table.get("format"), int) and version > FORMAT:
            raise BadFile(f"it has format {version}, which needs a newer mailwright")
        return msgspec.convert(table, Baseline)


def save(path: Path, failures: Iterable[str], seed: int, effort: int) -> None:
    """Write these entries. Comments in the file stay, unless their entry goes."""
    if path.exists():
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    else:
        document = tomlkit.parse("# Known failures of `mailwright check`.\n")
    document.update(format=FORMAT, seed=seed, effort=effort, edition=EDITION)
    entries = document.setdefault("failures", tomlkit.array()).multiline(True)
    wanted = set(failures)
    for index in reversed(range(len(entries))):
        if entries[index] not in wanted:
            del entries[index]
    entries.extend(sorted(wanted.difference(entries)))
    path.write_text(tomlkit.dumps(document), encoding="utf-8")

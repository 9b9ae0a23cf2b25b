"""The report on a terminal. Everything goes through `Text`, so nothing is read as markup."""

import itertools
from collections import defaultdict
from typing import get_args

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mailwright_conformance.reports import text
from mailwright_conformance.results.tally import RuleResult, Tally, Verdict

_STYLES: dict[Verdict, str] = {
    "fail": "bold red",
    "inconclusive": "bold yellow",
    "known-failure": "yellow",
    "skipped": "yellow",
    "pass": "green",
    "not-claimed": "dim",
}
_HEADLINES = [
    ("All that was checked held.", "green"),
    ("Failed.", "red"),
    ("Not judged.", "yellow"),
]


def show(tally: Tally, console: Console, seconds: float) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(Text(line, style), soft_wrap=True)

    for paragraph in _failures(tally):
        title, _, details = paragraph.partition("\n")
        say(f"\n{title}", "bold red")
        say(details)
    console.print(_table(tally))
    for note in _notes(tally):
        say(note)
    say(text.tell_summary(tally))
    headline, colour = _HEADLINES[tally.exit_status]
    say(f"{headline} ({seconds:.0f} s)", f"bold {colour}")


def _failures(tally: Tally) -> list[str]:
    """For each broken rule, the failure with the shortest story."""
    new = [(name, failure) for name, failure in tally.failures if not failure.known]
    paragraphs = []
    for _, group in itertools.groupby(new, key=lambda pair: pair[1].rule):
        (name, failure), *rest = sorted(group, key=lambda pair: pair[1].story.count("\n"))
        others = f"\n  also failed: {', '.join(other for other, _ in rest)}" if rest else ""
        paragraphs.append(text.tell_failure(tally.plan, name, failure) + others)
    return paragraphs + ([text.tell_stale(tally.stale)] if tally.stale else [])


def _table(tally: Tally) -> Table:
    groups: dict[str, list[RuleResult]] = defaultdict(list)
    for rule in tally.rules:
        if rule.id in tally.plan.judged:
            groups[rule.id.partition(".")[0]].append(rule)
    table = Table("group", "verdict", "checks", "rules", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[2].justify = "right"
    for group, rules in sorted(groups.items()):
        worst = min((rule.verdict for rule in rules), key=get_args(Verdict).index)
        mixed = any(rule.verdict != worst for rule in rules)
        names = Text(", ").join(_name(rule, mixed=mixed) for rule in rules)
        table.add_row(group, Text(worst, _STYLES[worst]), str(sum(r.checks for r in rules)), names)
    return table


def _name(rule: RuleResult, *, mixed: bool) -> Text:
    name = rule.id.partition(".")[2]
    if mixed and rule.verdict != "pass":
        return Text(f"{name} ({rule.verdict})", _STYLES[rule.verdict])
    return Text(name)


def _notes(tally: Tally) -> list[str]:
    rules_by_reason = defaultdict(list)
    for rule in tally.rules:
        if rule.reason and rule.verdict != "inconclusive":
            rules_by_reason[rule.reason].append(rule.id)
    notes = [f"Not checked, as {why}: {', '.join(ids)}" for why, ids in rules_by_reason.items()]
    left_out = defaultdict(set)
    for rule in tally.rules:
        for name, why in rule.left_out.items() if not rule.reason else ():
            left_out[why].add(name)
    for why, names in left_out.items():
        notes.append(f"Left out, as {why}: {_some(sorted(names))}")
    unjudged = defaultdict(list)
    for name, outcome in tally.outcomes.items():
        if outcome.status == "inconclusive":
            unjudged[outcome.reason.partition("\n")[0]].append(name)
    notes += [f"{_some(names)}: {tally.outcomes[names[0]].reason}" for names in unjudged.values()]
    return notes + [doubt.capitalize() for doubt in tally.doubts if tally.exit_status == 2]


def _some(names: list[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 2 else " and ".join(names)

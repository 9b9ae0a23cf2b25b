"""The sentences that every kind of report shares."""

import shlex
import textwrap
from collections import Counter

from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.results.findings import Failure
from mailwright_conformance.results.tally import Tally
from mailwright_conformance.runner.planning import Plan
from mailwright_sim.text import counted, printable

_CONTROL = {
    "steps": "stepped at system calls",
    "requests": "of whole requests",
    "barrier": "raced from a barrier",
}


def tell_backend(plan: Plan) -> str:
    name, spec = " ".join(plan.profile.name.split()), plan.settings.backend
    name = name if spec in name else f"{name} as {spec}"
    return printable(without_passwords(f"{name}, seed {plan.settings.seed}"))


def rerun_command(plan: Plan, check: str) -> str:
    settings = plan.settings
    words = ["mailwright", "check", "--check", check, "--seed", str(settings.seed)]
    if settings.effort != 1:
        words += ["--effort", str(settings.effort)]
    if not plan.invocation.backend_from_file:
        words += ["--backend", settings.backend]
    for key, value in settings.options.items():
        words += ["--option", f"{key}={value}"]
    return printable(shlex.join(map(without_passwords, words)))


def tell_failure(plan: Plan, check: str, failure: Failure) -> str:
    details = [
        failure.story.rstrip(),
        f"expected:  {failure.expected}",
        f"actual:    {failure.actual}",
        f"run again: {rerun_command(plan, check)}",
    ]
    return f"{failure.rule} is broken ({check})\n" + textwrap.indent("\n".join(details), "  ")


def tell_stale(entries: list[str]) -> str:
    advice = "These known failures do not happen. Remove them, or run with --write-baseline:"
    return printable("\n  ".join([advice, *entries]))


def _tell_effort(tally: Tally) -> str:
    schedules = sum((Counter(effort.schedules) for effort in tally.efforts), Counter())
    workloads = sum(effort.workloads for effort in tally.efforts)
    parts = [counted(tally.checks_run, "check")]
    if schedules:
        levels = [f"{count:,} {_CONTROL[level]}" for level, count in schedules.most_common()]
        levels += [] if schedules["steps"] else ["none stepped"]
        parts.append(f"{counted(schedules.total(), 'schedule')} ({', '.join(levels)})")
    if workloads:
        parts.append(counted(workloads, "generated workload"))
    return ", ".join(parts)


def tell_summary(tally: Tally) -> str:
    counts = Counter(rule.verdict for rule in tally.rules)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    return f"Rules: {verdicts}. Ran {_tell_effort(tally)}."

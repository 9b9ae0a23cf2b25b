"""The reports that are written to files: JSON, HTML, and a replay file for each race."""

import json
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from mailwright_conformance.reports import text
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.results.findings import Failure
from mailwright_conformance.results.tally import Tally

FORMAT = 1


def write_reports(tally: Tally) -> list[Path]:
    """Write what the settings ask for, and return the replay files."""
    settings = tally.plan.settings
    replays = _write_replays(tally)
    report = _report(tally, replays)
    for name in filter(None, [settings.json, settings.html]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
    if settings.json:
        Path(settings.json).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    if settings.html:
        loader = jinja2.PackageLoader(__package__, ".")
        template = jinja2.Environment(loader=loader, autoescape=True).get_template("report.html")
        Path(settings.html).write_text(template.render(report), encoding="utf-8")
    return list(replays.values())


def _write_replays(tally: Tally) -> dict[tuple[str, str], Path]:
    settings = tally.plan.settings
    beside = settings.json or settings.html or settings.junit
    chosen = settings.replays or (beside and Path(beside).with_name("mailwright-replays"))
    paths = {}
    for check, failure in tally.failures:
        if chosen and failure.replay:
            path = paths[check, failure.rule] = Path(chosen, f"{failure.rule}-{check}.toml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(failure.replay, encoding="utf-8")
            if failure.page:
                path.with_suffix(".html").write_text(failure.page, encoding="utf-8")
    return paths


def _report(tally: Tally, replays: dict[tuple[str, str], Path]) -> dict[str, Any]:
    def failed(check: str, failure: Failure) -> dict[str, Any]:
        replay = replays.get((check, failure.rule))
        return {
            **{
                key: getattr(failure, key)
                for key in ["rule", "known", "expected", "actual", "story"]
            },
            "check": check,
            "command": text.rerun_command(tally.plan, check),
            "replay": replay and str(replay),
        }

    return {
        "format": FORMAT,
        "backend": without_passwords(tally.plan.settings.backend),
        "title": text.tell_backend(tally.plan),
        "seed": tally.plan.settings.seed,
        "exit_status": tally.exit_status,
        "summary": text.tell_summary(tally),
        "rules": [vars(rule) for rule in tally.rules],
        "failures": [failed(check, failure) for check, failure in tally.failures],
        "stale": tally.stale,
        "doubts": tally.doubts,
        "limits_reached": dict(sorted(tally.limits_reached.items())),
        "checks": [
            {
                "name": name,
                "status": outcome.status,
                "reason": outcome.reason,
                **msgspec.to_builtins(outcome.effort or {}),
            }
            for name, outcome in tally.outcomes.items()
        ],
    }

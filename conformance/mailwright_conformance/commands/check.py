"""`mailwright check`."""

import contextlib
import time
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from mailwright_conformance import backends
from mailwright_conformance.commands.options import (
    HELD,
    CannotJudge,
    backend_errors_reported,
    options_option,
    parse_options,
)
from mailwright_conformance.reports import terminal
from mailwright_conformance.reports.files import write_reports
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.reports.text import tell_backend
from mailwright_conformance.results import baseline
from mailwright_conformance.results.findings import Outcome
from mailwright_conformance.results.settings import Settings, SettingsError, choose
from mailwright_conformance.results.tally import Tally
from mailwright_conformance.runner.planning import Plan, make_plan
from mailwright_conformance.runner.sealed import SuiteCrashed, run_sealed
from mailwright_sim.text import printable

_FILE = click.Path(dir_okay=False)
_POSITIVE = click.IntRange(min=1)
_PROGRESS_LINES = 4


@click.command(short_help="Judge a backend by the rules.")
@click.option("--backend", metavar="SPEC", help=f"{backends.FORMS}.  [default: files]")
@options_option
@click.option("--profile", metavar="NAME", multiple=True, help="mailbox, sessions or hardened.")
@click.option("--rule", metavar="GLOB", multiple=True, help="Only these rules, such as 'cap.*'.")
@click.option("--check", metavar="GLOB", multiple=True, help="Only these single checks.")
@click.option(
    "--require", metavar="NAME", multiple=True, help="A profile, rules or operation to insist on."
)
@click.option("--require-stepping", is_flag=True, help="Exit 2 where processes cannot be stepped.")
@click.option("--seed", type=click.IntRange(min=0), help="The same seed gives the same verdicts.")
@click.option("--effort", type=_POSITIVE, help="Search this many times as long.")
@click.option("-n", "--workers", type=_POSITIVE, help="[default: one for each core, up to 8]")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, 86_400, min_open=True),
    help="For each reply.  [default: 10]",
)
@click.option("--baseline", type=_FILE, help="Known failures.")
@click.option("--write-baseline", is_flag=True, help="Record what fails now in the baseline.")
@click.option("--json", type=_FILE, help="Write a JSON report.")
@click.option("--junit", type=_FILE, help="Write a JUnit report.")
@click.option("--html", type=_FILE, help="Write an HTML report.")
@click.option(
    "--replays",
    type=click.Path(file_okay=False),
    help="Save failing schedules here.  [default: beside a report]",
)
@click.option("--traffic-log", type=_FILE, help="Write every request and reply.")
@click.pass_context
def check(context: click.Context, /, write_baseline: bool, **flags: Any) -> None:
    """Judge a backend by the rules that it claims.

    Exits 0 if they held, 1 on a violation, and 2 if they could not be judged. Settings can also
    stand in [tool.mailwright] of pyproject.toml.
    """
    began = time.monotonic()
    console = Console(highlight=False, markup=False, emoji=False)
    try:
        tally = _run(_plan(flags, write_baseline), console)
        terminal.show(tally, console, time.monotonic() - began)
        for path in write_reports(tally):
            console.print(f"Saved for `mailwright replay`: {path}", soft_wrap=True)
        context.exit(_record(tally, console) if write_baseline else tally.exit_status)
    except SettingsError as error:
        raise CannotJudge(printable(without_passwords(str(error)))) from None
    except OSError as error:
        raise CannotJudge(f"{error.strerror}: {error.filename}") from None


def _plan(flags: dict[str, Any], write_baseline: bool) -> Plan:
    flags["options"] = parse_options(flags["options"])
    given = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in flags.items()
        if value is not None and value is not False and value != ()
    }
    invocation = choose(given, Path.cwd())
    if write_baseline and not invocation.settings.baseline:
        raise SettingsError("--write-baseline needs --baseline FILE")
    _clear_outputs(invocation.settings)
    with backend_errors_reported():
        return make_plan(invocation, for_baseline=write_baseline)


def _clear_outputs(settings: Settings) -> None:
    """An unwritable path fails now, and no earlier run's report can pass for this one's."""
    names = [settings.json, settings.junit, settings.html, settings.traffic_log]
    outputs = [Path(name) for name in names if name]
    for path in outputs:
        if [*outputs, Path(settings.baseline or "")].count(path) > 1:
            raise SettingsError(f"{path} is named for two purposes")
    for path in outputs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
        if path.is_file() and not path.is_symlink():
            path.unlink()


def _run(plan: Plan, console: Console) -> Tally:
    source = f", with settings from {plan.invocation.source}" if plan.invocation.source else ""
    console.print(f"Checking {tell_backend(plan)}{printable(source)}", soft_wrap=True)
    outcomes: dict[str, Outcome] = {}
    total, log = len(plan.checks), Console(stderr=True, highlight=False, markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=log, transient=True, disable=not log.is_terminal)
    try:
        with bar, contextlib.closing(run_sealed(plan)) as results:
            for name, outcome in bar.track(results, total):
                outcomes[name] = outcome
                if bar.disable and len(outcomes) % (total // _PROGRESS_LINES + 1) == 0:
                    log.print(f"{len(outcomes)} of {total} checks done")
    except SuiteCrashed as crash:
        log.print(f"The suite itself failed:\n{printable(without_passwords(str(crash)))}")
    except KeyboardInterrupt:
        log.print("Interrupted.")
    return Tally(plan, outcomes)


def _record(tally: Tally, console: Console) -> int:
    settings = tally.plan.settings
    assert settings.baseline
    if any(outcome.status == "inconclusive" for outcome in tally.outcomes.values()):
        raise CannotJudge("the baseline was not written, as some checks were inconclusive")
    entries = tally.baseline_entries()
    baseline.save(Path(settings.baseline), entries, settings.seed, settings.effort)
    console.print(f"Known failures in {settings.baseline}: {len(entries)}", soft_wrap=True)
    return HELD

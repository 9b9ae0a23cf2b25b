"""`mailwright race`: search a scenario's schedules."""

import multiprocessing
import os
import re
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import click
from rich.console import Console

from mailwright_conformance.commands import racing
from mailwright_conformance.commands.options import (
    CannotJudge,
    backend_option,
    choose_backend,
    options_option,
    seed_option,
)
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.runner import preflight
from mailwright_conformance.scenarios import RACE_CHECKS, CannotStep
from mailwright_conformance.scenarios.judging import judge_for
from mailwright_sim.execution.scenario import Scenario
from mailwright_sim.process.backend import Backend
from mailwright_sim.process.pool import Pool
from mailwright_sim.race.executor import LEVELS, Level
from mailwright_sim.race.search.explore import Budget, Search, Shard, Strategy
from mailwright_sim.race.search.report import Report, best_level
from mailwright_sim.race.search.report import race as search_schedules
from mailwright_sim.show.transcript import headline
from mailwright_sim.text import printable


@dataclass(frozen=True)
class _Job:
    backend: Backend
    spec: str
    scenario: Scenario
    budget: Budget
    seed: int
    level: Level

    def run(
        self, pool: Pool, shard: Shard, progress: Callable[[Search], None] | None = None
    ) -> Report:
        report = search_schedules(
            pool,
            self.scenario,
            judge_for(pool.profile, self.scenario),
            self.budget,
            seed=self.seed,
            level=self.level,
            shard=shard,
            backend=self.spec,
            progress=progress,
        )
        return report.masked(without_passwords)

    def run_apart(self, shard: Shard) -> Report:
        with Pool(self.backend) as pool:
            return self.run(pool, shard)


def _parse_shard(_: object, __: object, text: str) -> Shard:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise click.BadParameter("expected I/N with I from 1 to N, such as 2/4")
    return Shard(int(match[1]) - 1, int(match[2]))


@click.command(epilog=racing.BUILT_IN)
@click.argument("scenario")
@backend_option
@options_option
@seed_option
@click.option(
    "--schedules",
    type=click.IntRange(min=1),
    default=1000,
    show_default=True,
    help="The most to try.",
)
@click.option(
    "--strategy", type=click.Choice(get_args(Strategy)), default="auto", show_default=True
)
@click.option("--level", type=click.Choice(LEVELS), help="Insist on this level of control.")
@click.option("--shard", default="1/1", metavar="I/N", callback=_parse_shard, help="Do one part.")
@click.option("-n", "--workers", type=click.IntRange(1, 256), default=1, help="Processes to use.")
@racing.output_option("--save", "Write a failure as a replay file.")
@racing.html_option
@racing.verbose_option
def race(
    scenario: str,
    spec: str,
    options: tuple[str, ...],
    seed: int,
    schedules: int,
    strategy: Strategy,
    level: Level | None,
    shard: Shard,
    workers: int,
    save: Path | None,
    html: Path | None,
    verbose: bool,
) -> None:
    """Search the schedules of SCENARIO for one that breaks a rule.

    SCENARIO is a built-in name, a .toml file or a .py file.
    """
    find, backend = racing.find_scenario(scenario), choose_backend(spec, options)
    if save and Path(scenario).exists() and save.exists() and save.samefile(scenario):
        raise CannotJudge("--save would overwrite the scenario")
    with racing.obstacles_reported(), Pool(backend) as pool:
        preflight.inspect(pool)
        chosen, budget = find(pool.profile), Budget.of(schedules, strategy)
        job = _Job(backend, spec, chosen, budget, seed, level or _level_for(scenario, pool))
        report = _alone(job, pool, shard) if workers == 1 else _shared(job, shard.split(workers))
    _deliver(report, chosen, save, html, verbose=verbose)
    sys.exit(racing.STATUSES[report.verdict.outcome])


def _level_for(name: str, pool: Pool) -> Level:
    check = next((check for check in RACE_CHECKS if check.name == name), None)
    if check and check.level:
        return check.level
    if pool.why_no_stepping:
        if check and check.needs_stepping:
            raise CannotStep(pool.why_no_stepping)
        click.echo(f"Not stepping: {pool.why_no_stepping}.", err=True)
    return best_level(pool)


def _alone(job: _Job, pool: Pool, shard: Shard) -> Report:
    with Console(stderr=True).status("starting") as status:

        def progress(search: Search) -> None:
            # `status.update` would redraw the line for every schedule.
            status.renderable.text = "shrinking" if search.failed else f"{search.schedules:,} tried"

        return job.run(pool, shard, progress)


def _shared(job: _Job, shards: list[Shard]) -> Report:
    reports = []
    with multiprocessing.get_context("spawn").Pool(len(shards), _end_with_parent) as workers:
        for report in workers.imap(job.run_apart, shards):
            reports.append(report)
            if report.failure:
                break
    return Report.of_all(reports)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _deliver(
    report: Report, scenario: Scenario, save: Path | None, html: Path | None, *, verbose: bool
) -> None:
    if not (found := report.failure or report.doubt):
        verdict = headline(report.verdict.outcome, report.verdict.rule)
        why = f": {report.verdict.actual}" if report.verdict.actual else ""
        click.echo(printable(f"{verdict}{why}.\n{scenario.name}: {report.summary}."))
        for unwritten in filter(None, (save, html)):
            click.echo(printable(f"No run failed, so {unwritten} was not written."), err=True)
        return
    racing.show(found, html, verbose=verbose)
    click.echo(f"\nSearched {report.summary}.")
    if not save:
        click.echo("--save FILE keeps this run for `mailwright replay`.")
        return
    with racing.blamed_on(save):
        found.replay.save(save)
    named = (
        [] if found.replay.backend in racing.own_backends() else ["--backend", found.replay.backend]
    )
    click.echo(
        printable(f"Run it again: {shlex.join(['mailwright', 'replay', str(save), *named])}")
    )

"""`mailwright replay`: run a saved schedule again."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from mailwright_conformance.commands import racing
from mailwright_conformance.commands.options import CannotJudge, choose_backend, options_option
from mailwright_conformance.scenarios.regression import replay_on, told
from mailwright_sim.process.pool import Pool
from mailwright_sim.race.race import Race
from mailwright_sim.race.replay import Replay
from mailwright_sim.race.schedule import Move
from mailwright_sim.stepping.launcher import DEBUGGABLE
from mailwright_sim.text import printable

_DEBUGGING_SECONDS = 24 * 3600


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--backend", "spec", metavar="SPEC", help="By default, the recorded one if it is ours."
)
@options_option
@click.option(
    "--pause-at",
    type=click.IntRange(min=1),
    metavar="STEP",
    help="Stop before this step, and print the process ids and the store.",
)
@racing.html_option
@racing.verbose_option
def replay(
    file: Path,
    spec: str | None,
    options: tuple[str, ...],
    pause_at: int | None,
    html: Path | None,
    verbose: bool,
) -> None:
    """Run the schedule that FILE holds, and judge it again."""
    with racing.blamed_on(file):
        recorded = Replay.load(file)
    if spec is None and recorded.backend not in racing.own_backends():
        raise CannotJudge(
            f"name the backend with --backend. The file was made with {recorded.backend!r}, "
            "but a replay file is not trusted to start a program or reach a server."
        )
    if pause_at and recorded.level == "barrier":
        raise CannotJudge("--pause-at needs a schedule, and this file is of an unpaused race")
    spec = spec or recorded.backend
    with racing.obstacles_reported(), _pool(spec, options, debugging=bool(pause_at)) as pool:
        replayed = replay_on(pool, recorded, partial(_pause, pause_at) if pause_at else None)
    racing.show(told(replayed, spec, recorded.seed), html, verbose=verbose)
    if pause_at and pause_at > len(replayed.run.moves):
        click.echo(f"It never paused: the run has {len(replayed.run.moves)} steps.", err=True)
    sys.exit(racing.STATUSES[replayed.run.verdict.outcome])


def _pool(spec: str, options: tuple[str, ...], *, debugging: bool) -> Pool:
    backend = choose_backend(spec, options)
    if not debugging:
        return Pool(backend)
    os.environ[DEBUGGABLE] = "1"
    return Pool(backend, timeout_seconds=_DEBUGGING_SECONDS)


def _pause(step_number: int, race: Race, move: Move) -> None:
    if len(race.moves) + 1 != step_number:
        return
    lines = [
        f"Paused before step {step_number}, {move.agent}: {move.step.detail}",
        f"  store      {race.world.folder}",
        f"  namespace  {race.world.namespace}",
        *(
            f"  pid {racer.agent.pid:<6} {racer.name}"
            for racer in race.racers.values()
            if racer.agent and racer.agent.alive
        ),
        "Press Enter to go on.",
    ]
    click.echo(printable("\n".join(lines)), err=True)
    sys.stdin.readline()
    race.listen(0)

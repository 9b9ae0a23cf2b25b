"""`mailwright simulate`: one run of a scenario, told as a story."""

import random
import sys

import click

from mailwright_conformance.commands import racing
from mailwright_conformance.commands.options import (
    backend_option,
    choose_backend,
    options_option,
    seed_option,
)
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.runner import preflight
from mailwright_conformance.scenarios.judging import judge_for
from mailwright_sim.process.pool import Pool
from mailwright_sim.race.executor import LEVELS, Executor
from mailwright_sim.race.search.choosers import Pct
from mailwright_sim.show.timeline import timeline
from mailwright_sim.show.transcript import headline
from mailwright_sim.text import printable

_MOVES_AN_ACTION = 3


@click.command(epilog=racing.BUILT_IN)
@click.argument("scenario")
@backend_option
@options_option
@seed_option
@racing.verbose_option
def simulate(scenario: str, spec: str, options: tuple[str, ...], seed: int, verbose: bool) -> None:
    """Run SCENARIO once, in an order that the seed picks, and tell what happened.

    SCENARIO is a built-in name, a .toml file or a .py file.
    """
    find = racing.find_scenario(scenario)
    with racing.obstacles_reported(), Pool(choose_backend(spec, options)) as pool:
        preflight.inspect(pool)
        chosen = find(pool.profile)
        executor = Executor(pool, chosen, judge_for(pool.profile, chosen), "requests", seed)
        length = _MOVES_AN_ACTION * sum(map(len, chosen.agents.values()))
        run = executor.play(Pct(random.Random(seed), length, chosen.faults))
    verdict = run.verdict
    lines = [
        f"{chosen.name}: {chosen.summary}".removesuffix(": "),
        "",
        timeline(run.history, verdict.culprits, every_call=verbose),
        "",
        f"{headline(verdict.outcome, verdict.rule)} in one run on {spec}, {LEVELS[run.level]}.",
        *([f"expected: {verdict.expected}"] if verdict.expected else []),
        *([f"actual:   {verdict.actual}"] if verdict.actual else []),
    ]
    click.echo(printable(without_passwords("\n".join(lines))))
    sys.exit(racing.STATUSES[verdict.outcome])

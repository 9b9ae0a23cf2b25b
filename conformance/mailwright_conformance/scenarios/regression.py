"""Replay files as regression tests."""

from pathlib import Path

from msgspec.structs import replace as amend

from mailwright_conformance import backends
from mailwright_conformance.reports.masking import without_passwords
from mailwright_conformance.scenarios.judging import judge_for
from mailwright_sim.process.pool import Pool
from mailwright_sim.race.replay import Replay, Replayed
from mailwright_sim.race.scheduler import BeforeMove
from mailwright_sim.race.search.report import Failure


def replay_on(pool: Pool, replay: Replay, before_move: BeforeMove | None = None) -> Replayed:
    """Raises Inapplicable or CannotStep where a pass would mean nothing."""
    judge = judge_for(pool.profile, amend(replay.scenario, rule=replay.rule))
    return replay.play(pool, judge, before_move)


def told(replayed: Replayed, spec: str, seed: int) -> Failure:
    notes = []
    if replayed.divergence:
        notes.append(f"It diverged from the recorded schedule {replayed.divergence}.")
    elif replayed.run.level != "barrier":
        notes.append("It kept to the recorded schedule.")
    if replayed.tries > 1:
        notes.append(f"It was run {replayed.tries} times.")
    return Failure.of(replayed.run, spec, seed, notes).masked(without_passwords)


def assert_replay_holds(
    path: str | Path, backend: str, options: dict[str, str] | None = None
) -> None:
    """For use in a test. `backend` is as for `--backend`. An inconclusive run fails too."""
    __tracebackhide__ = True
    replay = Replay.load(path)
    with Pool(backends.resolve(backend, options)) as pool:
        replayed = replay_on(pool, replay)
    if replayed.run.verdict.outcome != "held":
        raise AssertionError(told(replayed, backend, replay.seed).story())

"""A run as a small TOML file, and playing it again. The file holds data only, never code."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import tomlkit
from msgspec import Meta, Struct

from mailwright_sim.execution.history import Verdict
from mailwright_sim.execution.scenario import Scenario, ScenarioError, read_toml
from mailwright_sim.process.pool import Pool
from mailwright_sim.process.spawner import CannotStep
from mailwright_sim.race.executor import NO_STEP_SEEN, Execution, ExecutionJudge, Executor, Level
from mailwright_sim.race.schedule import Segment, segments
from mailwright_sim.race.scheduler import BeforeMove
from mailwright_sim.race.search.choosers import FollowSchedule
from mailwright_sim.stepping.connections import CANNOT_BORROW, can_borrow
from mailwright_sim.text import printable

FORMAT = 1
BARRIER_ROUNDS = 300
_TRIES_IF_DIVERGED = 8


class Replayed(NamedTuple):
    run: Execution
    divergence: str | None
    tries: int


class Replay(Struct, frozen=True, forbid_unknown_fields=True):
    """`backend` is how the user named it. `rule`, `expected` and `actual` are what was found."""

    backend: str
    level: Level
    seed: Annotated[int, Meta(ge=0)]
    rule: str
    expected: str
    actual: str
    schedule: list[Segment]
    scenario: Scenario

    @classmethod
    def of(cls, run: Execution, backend: str, seed: int) -> "Replay":
        verdict = run.verdict
        schedule = [] if run.level == "barrier" else segments(run.moves)
        texts = printable(verdict.expected), printable(verdict.actual)
        return cls(backend, run.level, seed, verdict.rule, *texts, schedule, run.scenario)

    @classmethod
    def load(cls, path: str | Path) -> "Replay":
        table = read_toml(Path(path))
        version, scenario = table.pop("format", None), table.get("scenario")
        if type(version) is int and version > FORMAT:
            raise ScenarioError(f"its format, {version}, is newer than ours: upgrade mailwright")
        if version != FORMAT or not isinstance(scenario, dict):
            raise ScenarioError(f"a replay file has `format = {FORMAT}` and a [scenario] table")
        try:
            replay = msgspec.convert({**table, "scenario": Scenario.from_table(scenario)}, cls)
        except msgspec.ValidationError as error:
            raise ScenarioError(str(error)) from None
        for stranger in {s.agent for s in replay.schedule} - replay.scenario.agents.keys():
            raise ScenarioError(f"the schedule names {stranger!r}, who is not among the agents")
        return replay

    def dumps(self) -> str:
        table = {"format": FORMAT, **msgspec.to_builtins(self)}
        document = tomlkit.document()
        document.add(tomlkit.comment("A failing schedule. Run it with: mailwright replay FILE"))
        document.update(_laid_out({**table, "scenario": self.scenario.to_table()}))
        return tomlkit.dumps(document)

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.dumps().encode())

    def play(
        self,
        pool: Pool,
        judge: ExecutionJudge,
        before_move: BeforeMove | None = None,
    ) -> Replayed:
        """Raises CannotStep rather than play with less control than was recorded.

        A run that diverges and holds is tried again, since random names can reorder a folder.
        """
        if self.level == "steps" and pool.why_no_stepping:
            raise CannotStep(pool.why_no_stepping)
        if any(segment.fault == "ECONNRESET" for segment in self.schedule) and not can_borrow():
            raise CannotStep(CANNOT_BORROW)
        executor = Executor(pool, self.scenario, judge, self.level, self.seed)
        most = (
            BARRIER_ROUNDS if self.level == "barrier" else 1 if before_move else _TRIES_IF_DIVERGED
        )
        for tries in range(1, most + 1):
            if self.level == "barrier":
                replayed = Replayed(executor.play_unpaused(tries), None, tries)
            else:
                follow = FollowSchedule(self.schedule)
                run = executor.play(follow, detailed=True, before_move=before_move)
                replayed = Replayed(run, follow.divergence, tries)
            as_recorded = self.level != "barrier" and not replayed.divergence
            if as_recorded or replayed.run.verdict.outcome != "held":
                break
        run = replayed.run
        if self.level == "steps" and run.verdict.outcome == "held" and not run.touched_store:
            run.verdict = Verdict("inconclusive", actual=NO_STEP_SEEN)
        return replayed


def _laid_out(value: Any) -> Any:
    """Lists of tables get one inline table a line."""
    if isinstance(value, dict):
        return {key: _laid_out(item) for key, item in value.items()}
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return value
    lines = tomlkit.array()
    for table in value:
        lines.append(line := tomlkit.inline_table())
        line.update(table)
    return lines.multiline(True)

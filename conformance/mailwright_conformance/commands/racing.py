"""What `race`, `replay` and `simulate` share: finding a scenario, and delivering a result."""

import contextlib
import difflib
import runpy
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from mailwright_conformance.commands.options import (
    HELD,
    UNJUDGED,
    VIOLATED,
    CannotJudge,
    backend_errors_reported,
)
from mailwright_conformance.planted import all_bugs
from mailwright_conformance.results.findings import Inapplicable
from mailwright_conformance.scenarios import SCENARIOS, CannotStep
from mailwright_conformance.scenarios.catalog import SUMMARIES
from mailwright_sim.execution.scenario import Scenario, ScenarioError
from mailwright_sim.protocol import Profile
from mailwright_sim.race.search.report import Failure
from mailwright_sim.text import printable

STATUSES = {"held": HELD, "violated": VIOLATED, "inconclusive": UNJUDGED}
BUILT_IN = "\b\nBuilt-in scenarios:\n" + "\n".join(
    f"  {name:<24} {summary}" for name, summary in SUMMARIES.items()
)
_WIDEST = 140


def _in_a_folder_that_exists(_: object, __: object, path: Path | None) -> Path | None:
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {str(path.parent)!r}")
    return path


def output_option(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    kind = click.Path(dir_okay=False, writable=True, path_type=Path)
    return click.option(name, type=kind, callback=_in_a_folder_that_exists, help=help)


html_option = output_option("--html", "Write the run as a self-contained page.")
verbose_option = click.option("--verbose", "-v", is_flag=True, help="Leave no step out.")


def find_scenario(name: str) -> Callable[[Profile], Scenario]:
    """A built-in name, a `.toml` file, or a `.py` file that defines `scenario`."""
    if name in SCENARIOS:
        return SCENARIOS[name]
    path = Path(name)
    if path.suffix.lower() not in (".toml", ".py"):
        close = difflib.get_close_matches(name, SCENARIOS, n=1)
        hint = f"did you mean {close[0]}?" if close else "--help lists them"
        raise CannotJudge(f"{name!r} is no .toml or .py file and no built-in scenario: {hint}")
    with blamed_on(path):
        scenario = _from_python(path) if path.suffix.lower() == ".py" else Scenario.load(path)
    return lambda _: scenario


def own_backends() -> set[str]:
    """The backends that a replay file may choose by itself: they run only our code, locally."""
    local = (name for name, bug in all_bugs().items() if bug.store != "postgres")
    return {"files", "sqlite", *(f"planted:{name}" for name in local)}


@contextlib.contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except (ScenarioError, UnicodeError) as error:
        raise CannotJudge(printable(f"{path}: {error}")) from None
    except OSError as error:
        raise CannotJudge(printable(f"{path}: {error.strerror}")) from None


@contextlib.contextmanager
def obstacles_reported() -> Iterator[None]:
    with backend_errors_reported():
        try:
            yield
        except Inapplicable as reason:
            raise CannotJudge(printable(f"the scenario does not apply: {reason}")) from None
        except CannotStep as reason:
            raise CannotJudge(
                f"processes cannot be stepped here: {reason}. See docs/races/stepping.md."
            ) from None


def show(failure: Failure, html: Path | None, *, verbose: bool) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, _WIDEST)
    click.echo(failure.story(width, every_step=verbose))
    if html:
        with blamed_on(html):
            html.write_text(failure.html(), encoding="utf-8")


def _from_python(path: Path) -> Scenario:
    try:
        scenario = runpy.run_path(str(path)).get("scenario")
    except (ScenarioError, OSError):
        raise
    except (Exception, SystemExit) as error:
        raise ScenarioError(f"{type(error).__name__}: {error}") from None
    if not isinstance(scenario, Scenario):
        raise ScenarioError("it must set `scenario` to a mailwright_sim.Scenario")
    try:
        return Scenario.from_table(scenario.to_table())
    except (AttributeError, TypeError):
        raise ScenarioError("each agent, `setup` and `after` must be a list of `do(...)`") from None

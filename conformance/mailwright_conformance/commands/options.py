"""What the harness's commands have in common: options, exit statuses and how they give up."""

import contextlib
import textwrap
from collections.abc import Iterable, Iterator

import click

from mailwright_conformance import backends
from mailwright_conformance.reports.masking import without_passwords
from mailwright_sim.process.backend import Backend
from mailwright_sim.protocol.errors import BackendError
from mailwright_sim.text import printable

HELD, VIOLATED, UNJUDGED = 0, 1, 2
_STDERR_LINES = 10

backend_option = click.option(
    "--backend", "spec", metavar="SPEC", default="files", show_default=True, help=backends.FORMS
)
options_option = click.option(
    "--option", "options", metavar="KEY=VALUE", multiple=True, help="Passed to the backend."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The same seed gives the same run."
)


class CannotJudge(click.ClickException):
    """Ends a command with a one-line cause and exit status 2."""

    exit_code = UNJUDGED


def parse_options(pairs: Iterable[str]) -> dict[str, str]:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise CannotJudge(f"--option takes KEY=VALUE, not {without_passwords(pair)!r}")
        options[key] = value
    return options


def choose_backend(spec: str, options: Iterable[str] = ()) -> Backend:
    try:
        return backends.resolve(spec, parse_options(options))
    except ValueError as error:
        raise CannotJudge(f"bad --backend: {error}") from None


def explain(error: BackendError) -> str:
    """The cause on one line, then the end of the backend's stderr."""
    lines = [" ".join(error.cause.split())]
    if tail := error.stderr.strip().splitlines()[-_STDERR_LINES:]:
        lines += ["The end of its stderr:", textwrap.indent("\n".join(tail), "  ")]
    return printable(without_passwords("\n".join(lines)))


@contextlib.contextmanager
def backend_errors_reported() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        raise CannotJudge(explain(error)) from None

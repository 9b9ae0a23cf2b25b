"""The agents that `start_session` can run: the `[agents.NAME]` tables of the global config."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import Struct

from mailwright import _config
from mailwright._config import BOOLEAN, TEXT, TEXTS, Config, Table
from mailwright._errors import Refused

_SETTINGS = {
    "command": _config.Allowed(
        'a list of texts in quotes, such as ["my-agent", "--model", "{model}"]',
        lambda value: (
            isinstance(value, list)
            and TEXTS.test(value[:1])
            and all(isinstance(each, str) and "\0" not in each for each in value)
        ),
    ),
    "description": TEXT,
    "models": TEXTS,
    "reasoning": TEXTS,
    "reports_taint": BOOLEAN,
    "timeout_seconds": _config.whole_number(1, 7 * 86_400),
}
_PLACEHOLDERS = {"models": "{model}", "reasoning": "{reasoning}"}
_HAND_OFF_SECONDS = 30


class Launcher(Struct, frozen=True, kw_only=True):
    """The first of `models` and of `reasoning` is the default."""

    name: str
    command: list[str]
    description: str = ""
    models: list[str] = []
    reasoning: list[str] = []
    reports_taint: bool = False
    timeout_seconds: int = 3600

    def choose(self, model: str | None, reasoning: str | None) -> tuple[str | None, str | None]:
        return (
            self._choose("model", model, self.models),
            self._choose("reasoning level", reasoning, self.reasoning),
        )

    def argv(self, model: str | None, reasoning: str | None) -> list[str]:
        values = {"{model}": model or "", "{reasoning}": reasoning or ""}
        pattern = re.compile("|".join(map(re.escape, values)))
        return [pattern.sub(lambda found: values[found[0]], each) for each in self.command]

    def _choose(self, what: str, wanted: str | None, allowed: list[str]) -> str | None:
        if wanted is None:
            return allowed[0] if allowed else None
        if wanted not in allowed:
            advice = f"choose {' or '.join(allowed)}" if allowed else "leave it out"
            raise Refused("bad-name", f"the agent {self.name} has no such {what}: {advice}")
        return wanted


class Job(Struct, frozen=True, kw_only=True):
    """All that the runner is told. It goes by pipe, as `store` may hold a password."""

    store: str
    directory: str
    answers: str
    key: str
    argv: list[str]
    model: str | None
    reasoning: str | None
    reports_taint: bool
    timeout_seconds: int


class Launchers:
    """Raises `ConfigError` if an `[agents.NAME]` table is wrong."""

    def __init__(self, config: Config) -> None:
        agents = config.document.child("agents")
        self.by_name = {name: _parse(agents, name) for name in agents.values}
        self._config = config

    def launch(
        self, launcher: Launcher, key: str, model: str | None, reasoning: str | None
    ) -> None:
        """Start the runner, which detaches itself at once. Raises OSError if it cannot start."""
        job = Job(
            store=self._config.store,
            directory=str(self._config.directory),
            answers=str(self._config.path.with_name("answers")),
            key=key,
            argv=launcher.argv(model, reasoning),
            model=model,
            reasoning=reasoning,
            reports_taint=launcher.reports_taint,
            timeout_seconds=launcher.timeout_seconds,
        )
        # -P keeps the working directory, which a model may write to, off the import path.
        argv = [sys.executable, "-P", str(Path(__file__).with_name("_detach.py"))]
        with contextlib.suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                argv,
                input=msgspec.json.encode(job),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                timeout=_HAND_OFF_SECONDS,
            )
            if done.returncode == 0:
                return
        raise OSError(f"{sys.executable} could not run mailwright")


def _parse(agents: Table, name: str) -> Launcher:
    if not re.fullmatch(_config.NAME_PATTERN, name):
        raise agents.error(name, f"is not an agent's name: use {_config.NAME_ADVICE}")
    table = agents.child(name)
    values = table.checked(_SETTINGS, required=["command"])
    for key, placeholder in _PLACEHOLDERS.items():
        if key not in values and any(placeholder in each for each in values["command"]):
            raise table.error(key, f"is missing, and the command uses {placeholder}")
    return Launcher(name=name, **values)

"""A scenario says what each agent does. It is plain data, so a replay file can carry it whole."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from mailwright_sim.protocol import REQUESTS, LimitName, Profile
from mailwright_sim.stepping.step import FaultKind

MAX_FILE_BYTES = 4 * 1024 * 1024
MAX_AGENTS = 32
MAX_REPEAT = 1000
_YEAR_MS = 365 * 24 * 3600 * 1000
_HARNESS_OWN = ("hello", "setup", "teardown", "open", "close")
_ID_FIELDS = ("id", "reply_to")


class ScenarioError(ValueError):
    """A scenario or replay file cannot be used. The text says where and why."""


class Advance(Struct, forbid_unknown_fields=True):
    """Move the clock."""

    ms: Annotated[int, Meta(ge=-_YEAR_MS, le=_YEAR_MS)]


class Receive(Struct, forbid_unknown_fields=True):
    """Claim, and confirm each message. With `wait`, not before some mail has been sent."""

    recipient: str
    run: str | None = None
    wait: bool = False


class Relay(Struct, forbid_unknown_fields=True):
    """Pass each message on as it comes, to `to` or else back to its sender."""

    recipient: str
    to: str | None = None
    run: str | None = None
    at_most: Annotated[int, Meta(ge=1, le=MAX_REPEAT)] = 50


class TakeTurn(Struct, forbid_unknown_fields=True):
    """If a message has started a turn: fetch it, acknowledge its mail and settle."""

    session: str


class RelayTurns(Struct, forbid_unknown_fields=True):
    """Take each turn as it comes, and in it message `target`, or else the sender."""

    session: str
    target: str | None = None
    at_most: Annotated[int, Meta(ge=1, le=MAX_REPEAT)] = 50


_VERBS: dict[str, tuple[type[Struct], set[str]]] = {
    "advance": (Advance, set()),
    "receive": (Receive, {"claim"}),
    "relay": (Relay, {"claim", "send"}),
    "take_turn": (TakeTurn, {"wake", "settle"}),
    "relay_turns": (RelayTurns, {"wake", "settle", "send_message"}),
    **{op: (request, {op}) for op, request in REQUESTS.items() if op not in _HARNESS_OWN},
}


class Action(Struct, frozen=True, omit_defaults=True):
    """A protocol operation, or one of the verbs above, with its `fields`.

    `by` names the agent, in `setup` and `after`. With `repeat`, `{n}` in a text counts from 1.
    `save_id` names the resulting id, which a later `id` or `reply_to` can give as `$NAME`.
    """

    op: str
    fields: dict[str, Any]
    by: str | None = None
    repeat: Annotated[int, Meta(ge=1, le=MAX_REPEAT)] | None = None
    save_id: str | None = None

    def spelt_out(self, n: int, ids: dict[str, str]) -> Struct | None:
        """Its `n`th request or verb, or None if it refers to an id that nobody has got."""
        fields = {
            name: value.replace("{n}", str(n)) if self.repeat and isinstance(value, str) else value
            for name, value in self.fields.items()
        }
        for name, saved in self.references().items():
            if saved not in ids:
                return None
            fields[name] = ids[saved]
        return msgspec.convert(fields, _VERBS[self.op][0])

    def references(self) -> dict[str, str]:
        values = {name: str(self.fields.get(name)) for name in _ID_FIELDS}
        return {name: value[1:] for name, value in values.items() if value.startswith("$")}

    def to_table(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "by": self.by,
            "op": self.op,
            "repeat": self.repeat,
            "save_id": self.save_id,
        }
        return {key: value for key, value in (own | self.fields).items() if value is not None}


def do(op: str, **fields: Any) -> Action:
    """An action, written as in a TOML file. Raises ScenarioError for one that makes no sense."""
    if not isinstance(op, str) or op not in _VERBS:
        close = difflib.get_close_matches(str(op), _VERBS, n=1)
        raise ScenarioError(f"there is no op {op!r}" + "".join(f": try {c!r}" for c in close))
    own: dict[str, Any] = {
        key: fields.pop(key) for key in ("by", "repeat", "save_id") if key in fields
    }
    try:
        msgspec.convert(fields, _VERBS[op][0])
        return msgspec.convert({"op": op, "fields": fields, **own}, Action)
    except msgspec.ValidationError as error:
        takes = ", ".join(_VERBS[op][0].__struct_fields__) or "no fields"
        raise ScenarioError(f"{error} (`{op}` takes {takes})") from None


class Scenario(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`setup` runs in order, the `agents` race, `after` runs in order, and the mail is drained.

    `rule` is the one that a deadlock counts against. With `race_open`, opening the new store is
    part of the race.
    """

    name: str
    agents: dict[str, list[Action]]
    summary: str = ""
    rule: str = ""
    setup: list[Action] = []
    after: list[Action] = []
    limits: dict[LimitName, Annotated[int, Meta(ge=0)]] = {}
    faults: list[FaultKind] = []
    race_open: bool = False

    def actions(self) -> Iterator[Action]:
        for actions in (self.setup, *self.agents.values(), self.after):
            yield from actions

    @property
    def operations(self) -> frozenset[str]:
        return frozenset(op for action in self.actions() for op in _VERBS[action.op][1])

    def unmet(self, profile: Profile) -> str | None:
        """Why a backend cannot play this scenario, if it cannot."""
        if missing := sorted(self.operations - set(profile.operations)):
            return f"the backend does not offer {', '.join(missing)}"
        for name, value in self.limits.items():
            if profile.limits.get(name) not in ("settable", value):
                return f"the backend's {name} cannot be set to {value}"
        moves_clock = any(action.op == "advance" for action in self.actions())
        if not profile.clock and (moves_clock or any("clock" in kind for kind in self.faults)):
            return "the backend does not take its time from `now`"
        return None

    def validate(self) -> None:
        if not (0 < len(self.agents) <= MAX_AGENTS and all(self.agents.values())):
            raise ScenarioError(f"`agents` needs 1 to {MAX_AGENTS} agents, each with an action")
        if len({action.by for action in self.actions()}) > MAX_AGENTS:
            raise ScenarioError(f"`by` names more than {MAX_AGENTS} agents")
        if self.race_open and self.setup:
            raise ScenarioError("`race_open` needs a store that nobody has opened: drop `setup`")
        if any(action.by for actions in self.agents.values() for action in actions):
            raise ScenarioError("`by` belongs in `setup` and `after`, not under `agents`")
        saved = {action.save_id for action in self.actions()}
        for action in self.actions():
            for name in set(action.references().values()) - saved:
                raise ScenarioError(f"no action has save_id = {name!r}")

    def to_table(self) -> dict[str, Any]:
        table: dict[str, Any] = msgspec.to_builtins(self)
        for phase, actions in (("setup", self.setup), ("after", self.after)):
            if actions:
                table[phase] = [action.to_table() for action in actions]
        del table["agents"]
        agents = {name: [a.to_table() for a in actions] for name, actions in self.agents.items()}
        return {**table, "agents": agents}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> "Scenario":
        if not isinstance(agents := table.get("agents"), dict):
            raise ScenarioError("there is no [agents] table")
        for stray in agents.keys() & set(cls.__struct_fields__):
            raise ScenarioError(f"`{stray}` is under [agents], where it names one: move it above")
        parsed = {
            **table,
            **{phase: _actions(phase, table.get(phase, [])) for phase in ("setup", "after")},
            "agents": {name: _actions(f"agents.{name}", items) for name, items in agents.items()},
        }
        try:
            scenario = msgspec.convert(parsed, cls)
        except msgspec.ValidationError as error:
            raise ScenarioError(str(error)) from None
        scenario.validate()
        return scenario

    @classmethod
    def load(cls, path: str | Path) -> "Scenario":
        """From a TOML file, whose name is the scenario's unless it gives one."""
        return cls.from_table({"name": Path(path).stem, **read_toml(Path(path))})


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ScenarioError(error.strerror) from None
    except (ValueError, RecursionError) as error:
        raise ScenarioError(f"cannot be read as TOML in UTF-8: {error}") from None


def _actions(place: str, tables: object) -> list[Action]:
    if not isinstance(tables, list):
        raise ScenarioError(f"`{place}` must be a list of actions")
    actions = []
    for number, table in enumerate(tables, 1):
        try:
            if not (isinstance(table, dict) and "op" in table):
                raise ScenarioError("it must be a table with an `op`")
            actions.append(do(**table))
        except ScenarioError as error:
            raise ScenarioError(f"action {number} of `{place}`: {error}") from None
    return actions

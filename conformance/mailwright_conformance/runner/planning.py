"""From settings to the list of checks to run. Workers get the plan as JSON."""

import contextlib
import difflib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from mailwright_conformance import backends
from mailwright_conformance.checks import Check, all_checks
from mailwright_conformance.results import baseline
from mailwright_conformance.results.settings import Invocation, Settings, SettingsError
from mailwright_conformance.rules import PROFILES, RULES, declared_rules, matching
from mailwright_conformance.runner import preflight
from mailwright_conformance.runner.traffic import traffic_log
from mailwright_sim.process.pool import Pool
from mailwright_sim.protocol import REQUESTS, Profile


class Plan(Struct, frozen=True):
    """`rules` get a verdict, and `judged` may be blamed by a search.

    `orphans` are baseline entries that no check of this backend can bear out.
    """

    invocation: Invocation
    profile: Profile
    rules: list[str]
    judged: frozenset[str]
    required: list[str]
    checks: list[str]
    known: baseline.Baseline
    orphans: list[str]

    @property
    def settings(self) -> Settings:
        return self.invocation.settings


def open_pool(invocation: Invocation) -> Pool:
    settings = invocation.settings
    try:
        backend = backends.resolve(settings.backend, settings.options)
    except ValueError as error:
        raise SettingsError(f"bad backend: {error}") from None
    log = traffic_log(Path(settings.traffic_log)) if settings.traffic_log else None
    return Pool(backend, timeout_seconds=settings.timeout, log=log)


def make_plan(invocation: Invocation, *, for_baseline: bool = False) -> Plan:
    """Starts the backend. Raises SettingsError or BackendError."""
    settings = invocation.settings
    rules, allowed, named = _selection(settings)
    abilities = [name for name in settings.require if name in {*REQUESTS, "clock"}]
    patterns = [name for name in settings.require if name not in abilities]
    required = _rules(patterns) if patterns else []
    known = baseline.EMPTY
    if settings.baseline and (Path(settings.baseline).exists() or not for_baseline):
        known = baseline.load(Path(settings.baseline))
    with contextlib.chdir(invocation.directory), open_pool(invocation) as pool:
        preflight.inspect(pool)
        profile = pool.profile
    claimed = declared_rules(profile)
    offered = {*claimed, "hello", *profile.operations, *["clock"] * profile.clock}
    if dropped := [name for name in [*required, *abilities] if name not in offered]:
        raise SettingsError(f"the backend lacks what is required: {', '.join(dropped)}")
    checks = [check.name for check in named if applies(check, profile, rules)]
    if not checks:
        raise SettingsError("no check to run: the backend claims none of the selected rules")
    orphans = [text for text in known.failures if _is_orphan(text, profile, rules)]
    judged = frozenset(claimed & allowed)
    return Plan(invocation, profile, rules, judged, required, checks, known, orphans)


def applies(check: Check, profile: Profile, rules: Iterable[str]) -> bool:
    on_offer = check.side in preflight.sides_of(profile)
    return on_offer and bool(declared_rules(profile).intersection(rules, check.rules))


def _is_orphan(text: str, profile: Profile, selected: list[str]) -> bool:
    rule, _, name = baseline.split(text)
    check = all_checks().get(name)
    if rule not in RULES or check is None or not (check.searching or rule in check.rules):
        return True
    return rule in selected and not (
        rule in declared_rules(profile) and applies(check, profile, RULES)
    )


def _rules(patterns: list[str]) -> list[str]:
    try:
        found = matching(patterns) if patterns else RULES
    except ValueError as error:
        raise SettingsError(str(error)) from None
    return [rule for rule in RULES if rule in found]


def _selection(settings: Settings) -> tuple[list[str], set[str], list[Check]]:
    """The rules that get a verdict, all that `profile` and `rule` allow, and the checks named."""
    for name in settings.profile:
        if name not in PROFILES:
            raise SettingsError(f"{name!r} is no profile: use {', '.join(PROFILES)}")
    named = _checks(settings.check)
    reached = {rule for check in named for rule in check.rules}
    allowed = set(_rules(settings.profile)).intersection(_rules(settings.rule))
    chosen = reached & allowed
    if not chosen:
        raise SettingsError("the chosen profiles, rules and checks have nothing in common")
    return [rule for rule in RULES if rule in chosen], allowed, named


def _checks(patterns: list[str]) -> list[Check]:
    names = all_checks()
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            hint = "".join(
                f": did you mean {x}?" for x in difflib.get_close_matches(pattern, names, 1)
            )
            raise SettingsError(f"no check is called {pattern!r}{hint}")
    return [
        check
        for name, check in names.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns or ["*"])
    ]

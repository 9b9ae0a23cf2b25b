"""The checks as pytest items. The first process makes the plan, and hands it to xdist's workers."""

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pytest

from mailwright_conformance.checks import all_checks
from mailwright_conformance.commands.options import explain
from mailwright_conformance.reports.files import write_reports
from mailwright_conformance.reports.text import tell_failure, tell_stale, tell_summary
from mailwright_conformance.results.findings import Outcome
from mailwright_conformance.results.settings import SettingsError, choose
from mailwright_conformance.results.tally import Tally
from mailwright_conformance.runner.check_runner import CheckRunner
from mailwright_conformance.runner.planning import Plan, make_plan
from mailwright_sim.protocol.errors import BackendError

_NAME = "mailwright"


class Suite:
    """The plug-in proper."""

    def __init__(self, config: pytest.Config) -> None:
        self.plan = _plan_for(config)
        self._outcomes: dict[str, Outcome] = {}
        self._notes: list[str] = []

    @cached_property
    def check_runner(self) -> CheckRunner:
        return CheckRunner(self.plan)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_NAME] = msgspec.json.encode(self.plan)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        items += session.genitems(
            _Checks.from_parent(session, name=_NAME, nodeid=_NAME, suite=self)
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, _CheckItem) and call.when == "call" and item.outcome:
            # xdist carries a report's attributes back to the first process.
            vars(report)[_NAME] = msgspec.json.encode([item.check, item.outcome]).decode()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if line := getattr(report, _NAME, None):
            name, outcome = msgspec.json.decode(line, type=tuple[str, Outcome])
            self._outcomes[name] = outcome

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Where every check ran in the user's pytest, end as `mailwright check` would."""
        config = session.config
        is_users = not (config.option.mailwright_plan or hasattr(config, "workerinput"))
        if is_users and len(self._outcomes) == len(self.plan.checks):
            tally = Tally(self.plan, self._outcomes)
            write_reports(tally)
            self._notes = [tell_summary(tally), *map(str.capitalize, tally.doubts)]
            if tally.exit_status and not session.exitstatus:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for note in self._notes:
            terminalreporter.write_line(f"{_NAME}: {note}")

    def pytest_unconfigure(self) -> None:
        if "check_runner" in vars(self):
            self.check_runner.close()


class _Checks(pytest.Collector):
    def __init__(self, *, suite: Suite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.suite = suite

    def collect(self) -> Iterator[pytest.Item]:
        for name in self.suite.plan.checks:
            rules = all_checks()[name].rules
            label = f"{rules[0]}/{name}" if len(rules) == 1 else name
            yield _CheckItem.from_parent(self, name=label, check=name, suite=self.suite)
        if self.suite.plan.orphans:
            yield _OrphansItem.from_parent(self, name="baseline", suite=self.suite)


class _Item(pytest.Item):
    def __init__(self, *, suite: Suite, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.suite = suite
        self.add_marker(_NAME)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class _OrphansItem(_Item):
    def runtest(self) -> None:
        pytest.fail(tell_stale(self.suite.plan.orphans), pytrace=False)


class _CheckItem(_Item):
    def __init__(self, *, check: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.check = check
        self.outcome: Outcome | None = None

    def runtest(self) -> None:
        plan = self.suite.plan
        outcome = self.outcome = self.suite.check_runner.examine(self.check)
        faults = [tell_failure(plan, self.check, f) for f in outcome.failures if not f.known]
        faults += [tell_stale(outcome.stale)] if outcome.stale else []
        if outcome.status == "inconclusive" or self._demanded(outcome):
            faults.append(f"not judged: {outcome.reason}")
        if faults:
            pytest.fail("\n\n".join(faults), pytrace=False)
        if outcome.failures:
            pytest.xfail("a known failure")
        if outcome.status != "pass":
            pytest.skip(outcome.reason)

    def _demanded(self, outcome: Outcome) -> bool:
        plan, check = self.suite.plan, all_checks()[self.check]
        if outcome.status == "skipped":
            return plan.settings.require_stepping
        required = check.essential and not set(check.rules).isdisjoint(plan.required)
        return outcome.status == "inapplicable" and required


def _plan_for(config: pytest.Config) -> Plan:
    if worker_input := getattr(config, "workerinput", None):
        return msgspec.json.decode(worker_input[_NAME], type=Plan)
    if path := config.option.mailwright_plan:
        return msgspec.json.decode(Path(path).read_bytes(), type=Plan)
    backend = config.option.mailwright_backend
    try:
        return make_plan(
            choose({"backend": backend} if backend else {}, config.invocation_params.dir)
        )
    except SettingsError as error:
        raise pytest.UsageError(f"{_NAME}: {error}") from None
    except BackendError as error:
        raise pytest.UsageError(f"{_NAME}: {explain(error)}") from None

"""Lets pytest run the suite. Every pytest run loads this, so until asked it only adds options."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mailwright", "mailwright's conformance suite")
    group.addoption(
        "--mailwright", action="store_true", help="Also run the suite, as [tool.mailwright] says."
    )
    group.addoption("--mailwright-backend", metavar="SPEC", help="Also run it on this backend.")


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.mailwright or option.mailwright_backend:
        from mailwright_conformance.runner.pytest_suite import Suite

        config.addinivalue_line("markers", "mailwright: a check of mailwright's conformance suite")
        config.pluginmanager.register(Suite(config))

"""A failure as a page in a real browser, and in a terminal."""

import html
import os
import re
import subprocess

import pytest

from mailwright_conformance.reports.text import page_of, tell_broken, tell_failure
from mailwright_sim import Scenario, do
from race_support import on_linux, pool_of, search

pytestmark = on_linux

BODY = "</pre><img src=x><script>document.title='ran'</script>\x1b[2J"
AGENT = "<b>claimer</b>"
CHROMIUM = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync
"""


@pytest.fixture(scope="module")
def failure():
    receive = [do("receive", recipient="chat")]
    setup = [do("send", sender="nightly", to="chat", body=BODY)]
    scenario = Scenario("<i>markup</i>", {AGENT: receive, "other": receive}, setup=setup)
    with pool_of("Unlocked") as pool:
        return search(pool, scenario, 100).failures[0]


def test_the_page_has_lanes_and_bodies_stay_text(failure, program, tmp_path):
    page = tmp_path / "race.html"
    page.write_text(page_of(failure.example, tell_broken(failure), failure), encoding="utf-8")
    flags = [*CHROMIUM.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    document = subprocess.run(
        [program("chromium"), *flags, "--dump-dom", page.as_uri()],
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
        check=True,
        timeout=120,
    ).stdout
    assert "<title>delivery.once is broken</title>" in document
    assert not re.search(r"<(script|img|link|b|i)\b", document)
    assert f"<th>{html.escape(AGENT)}</th><th>other</th>" in document
    assert html.escape(BODY.partition("\x1b")[0], quote=False) in document
    assert document.count('class="step marked"') == 2
    assert "+0.002s" in document


def test_the_terminal_gets_no_control_character(failure):
    assert tell_failure(failure, every_step=True).replace("\n", "").isprintable()


def test_each_agent_keeps_to_its_column(failure):
    marks = sorted(
        line.index("▶") for line in tell_failure(failure, 87).splitlines() if "▶" in line
    )
    assert marks == [7, 47]

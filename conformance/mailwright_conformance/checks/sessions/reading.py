"""Reading another session, at once or when its turn ends."""

from mailwright_conformance.checks.sessions.driver import SessionsDriver, check
from mailwright_conformance.limits import READ_WAIT_MS, SUMMARY_BYTES, SUMMARY_TURNS
from mailwright_sim.protocol import Ask, PollRead, Reading, ReadSession

_READER = "host3"


@check("read.summary")
def summary_has_the_last_four_turns(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    answers = []
    for _ in range(SUMMARY_TURNS + 2):
        answers.append(s.fresh_text() + "w" * 200)
        s.turn("bob", answer=answers[-1])
        summary = s.read("ann", "bob").summary
        shown = [answer[:7] for answer in answers if answer in summary]
        s.expect("answers shown", shown, [answer[:7] for answer in answers[-SUMMARY_TURNS:]])


@check("read.summary", each={"ascii": "x", "two-byte": "\u00e9", "four-byte": "\U0001f4ec"})
def summary_is_cut_to_size(s: SessionsDriver, filler: str) -> None:
    s.add_all("ann", "bob")
    for offset in range(SUMMARY_TURNS * 2):
        padding = "x" * (offset % 4)
        s.turn("bob", answer=padding + filler * SUMMARY_BYTES + padding)
        summary = s.read("ann", "bob").summary
        whole = summary.encode(errors="replace").decode() == summary and "\ufffd" not in summary
        s.require(whole and filler in summary, "a summary made of whole characters", summary)
        _expect_within_size(s, summary)


@check("read.summary")
def prompts_and_separators_count_toward_the_size(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    for size in [SUMMARY_BYTES - 16, 1, SUMMARY_BYTES // 2, SUMMARY_BYTES // 4 - 4, 300, 0]:
        for turn in range(SUMMARY_TURNS):
            s.begin("bob", "p" * SUMMARY_BYTES)
            _expect_within_size(s, s.read("ann", "bob").summary)
            s.settle("bob", "a" * (size + turn))
    for prompt in ["p" * SUMMARY_BYTES, None] * SUMMARY_TURNS:
        s.turn("bob", prompt, "a" * (SUMMARY_BYTES // 4 - 80))
        _expect_within_size(s, s.read("ann", "bob").summary)


def _expect_within_size(s: SessionsDriver, summary: str) -> None:
    size = len(summary.encode(errors="replace"))
    s.require(size <= SUMMARY_BYTES, f"at most {SUMMARY_BYTES} bytes", size)


@check("read.summary")
def reading_tells_whether_it_runs(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.expect("running", s.read("ann", "bob").running, False)
    s.begin("bob")
    s.expect("running", s.read("ann", "bob").running, True)
    if s.world.offers("ask"):
        s.host(Ask("bob"))
        s.expect("running", s.read("ann", "bob").running, True)
        s.human_input("bob")
    s.settle("bob")
    s.expect("running", s.read("ann", "bob").running, False)


def begin_wait(s: SessionsDriver, reader: str, target: str) -> Reading:
    return s.ok(_READER, ReadSession(reader, target, wait=True))


def poll(s: SessionsDriver, reader: str, earlier: Reading) -> Reading:
    s.require(earlier.waiting is not None, "the read is still waiting", earlier)
    return s.ok(_READER, PollRead(reader, earlier.waiting or ""))


def _expect_over(s: SessionsDriver, reading: Reading, answer: str) -> None:
    s.require(reading.waiting is None, "the wait is over", reading)
    s.require(answer in reading.summary, f"a summary with {answer!r}", reading.summary)


@check("read.wait")
def wait_on_an_idle_session_ends_at_once(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.turn("bob", answer="finished")
    reading = begin_wait(s, "ann", "bob")
    _expect_over(s, reading, "finished")
    s.expect("running", reading.running, False)


@check("read.wait")
def wait_ends_when_the_turn_settles(s: SessionsDriver) -> None:
    s.add("ann")
    s.add_busy("bob")
    reading = poll(s, "ann", begin_wait(s, "ann", "bob"))
    s.settle("bob", "finished")
    reading = poll(s, "ann", reading)
    _expect_over(s, reading, "finished")
    s.expect("running", reading.running, False)


@check("read.wait")
def wait_works_late_in_a_long_session(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    for _ in range(257):
        s.turn("bob")
    s.begin("bob")
    poll(s, "ann", poll(s, "ann", begin_wait(s, "ann", "bob")))


@check("read.wait")
def wait_is_for_that_turn_alone(s: SessionsDriver) -> None:
    s.add("ann")
    s.add_busy("bob")
    reading = begin_wait(s, "ann", "bob")
    s.settle("bob", "finished")
    s.begin("bob")
    _expect_over(s, poll(s, "ann", reading), "finished")


@check("read.wait", each={"at": 0, "past": 1})
def wait_gives_up_after_five_minutes(s: SessionsDriver, beyond_ms: int) -> None:
    s.stop_clock()
    s.add("ann")
    s.add_busy("bob")
    s.advance(READ_WAIT_MS // 2)
    reading = begin_wait(s, "ann", "bob")
    s.advance(READ_WAIT_MS - 1)
    reading = poll(s, "ann", reading)
    s.advance(1 + beyond_ms)
    reading = poll(s, "ann", reading)
    _expect_over(s, reading, "")
    s.expect("running", reading.running, True)

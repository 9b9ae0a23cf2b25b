"""What `read_session` shows of a session, and how long it waits."""

import re

from mailwright.sessions._records import Exchange, SessionRecord

SUMMARY_TURNS = 4
SUMMARY_BYTES = 2048
PROMPT_BYTES = 200
WAIT_MS = 300_000

_CUT_MARK = "…"


def storable(text: str) -> str:
    """The text with each NUL and lone surrogate replaced, so that every store can hold it."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


def cut(text: str, max_bytes: int) -> str:
    """The text, or as much of its start as fits in `max_bytes` with a mark after it."""
    text = storable(text[: max_bytes + 1])
    content = text.encode()
    if len(content) <= max_bytes:
        return text
    room = max_bytes - len(_CUT_MARK.encode())
    return content[:room].decode(errors="ignore") + _CUT_MARK if room > 0 else ""


def after_turn(turns: list[Exchange], prompt: str, answer: str) -> list[Exchange]:
    """The transcript with one more turn, and only as many as a summary shows."""
    return [*turns, Exchange(prompt, cut(answer, SUMMARY_BYTES))][-SUMMARY_TURNS:]


def summary(turns: list[Exchange], current_prompt: str) -> str:
    """The last turns as text, oldest first. Answers get room first, and prompts what is left."""
    working_on = current_prompt and f"Working on: {current_prompt}"
    answers = [f"Answer: {turn.answer}" for turn in turns]
    *answers, working_on = fitted = _fit([*answers, working_on], SUMMARY_BYTES)
    prompts = [turn.prompt and f"Prompt: {turn.prompt}" for turn in turns]
    prompts = _fit(prompts, SUMMARY_BYTES - sum(map(_line_bytes, fitted)))
    lines = [line for pair in zip(prompts, answers, strict=True) for line in pair]
    return "\n".join(filter(None, [*lines, working_on]))


def _fit(lines: list[str], room_bytes: int) -> list[str]:
    """Cut the longest lines until all fit."""
    fitted = list(lines)
    shortest_first = sorted(range(len(lines)), key=lambda index: _line_bytes(lines[index]))
    for done, index in enumerate(shortest_first):
        share_bytes = room_bytes // (len(lines) - done)
        fitted[index] = cut(lines[index], max(0, share_bytes - 1))
        room_bytes -= _line_bytes(fitted[index])
    return fitted


def _line_bytes(line: str) -> int:
    return len(line.encode()) + 1 if line else 0


def has_settled(session: SessionRecord, turn: int, is_running: bool) -> bool:
    return session.turn != turn or not is_running


def has_died_in(session: SessionRecord, turn: int) -> bool:
    """Whether a turn that is over ended by its host's death, without being settled."""
    return turn == session.abandoned_turn or (turn == session.turn and session.state != "idle")


def has_waited_enough(since_ms: int, now_ms: int) -> bool:
    return now_ms - since_ms >= WAIT_MS

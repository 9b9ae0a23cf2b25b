"""Bugs in the limits on session messages that show without a race."""

from mailwright.sessions._operations import delivery, starting
from mailwright.sessions._records import Bucket
from mailwright.sessions._rules import limits, turns
from mailwright_conformance.planted.registry import Flaw

Flaw("message-one-over", "cap.message", "8,193 bytes pass.").shifts(limits, "MAX_MESSAGE_BYTES", +1)
Flaw("message-one-under", "cap.message", "8,192 bytes do not.").shifts(
    limits, "MAX_MESSAGE_BYTES", -1
)
Flaw("bucket-of-31", "rate.bucket", "A bucket holds 31 tokens.").shifts(limits, "BUCKET_TOKENS", +1)
Flaw("bucket-of-29", "rate.bucket", "A bucket holds 29 tokens.").shifts(limits, "BUCKET_TOKENS", -1)
Flaw("refill-slow", "rate.bucket", "A token takes 2,001 ms.").shifts(limits, "TOKEN_MS", +1)
Flaw("refill-fast", "rate.bucket", "A token takes 1,999 ms.").shifts(limits, "TOKEN_MS", -1)
Flaw("fraction-lost", "rate.bucket", "A send forfeits the next token's fraction.").overrides(
    limits,
    "after_spending",
    lambda real, b: real(Bucket(b.credit_ms - b.credit_ms % limits.TOKEN_MS, b.at_ms)),
)
Flaw("window-long", "dedup.window", "A repeat is dropped at 30 s.").shifts(
    limits, "DUPLICATE_MS", +1
)
Flaw("window-short", "dedup.window", "A repeat passes 1 ms early.").shifts(
    limits, "DUPLICATE_MS", -1
)
Flaw("only-last-text", "dedup.window", "Only the latest text is remembered.").overrides(
    limits, "is_duplicate", lambda real, history, *rest: real(history[-1:], *rest)
)
Flaw("hop-25", "hops.limit", "Hop 25 is delivered.").shifts(limits, "MAX_HOPS", +1)
Flaw("hop-23", "hops.limit", "Hop 24 is refused.").shifts(limits, "MAX_HOPS", -1)
Flaw("last-hop-wins", "hops.limit", "Depth is the last hop, not the highest.").overrides(
    turns, "depth_after", lambda _, session, hop: hop
)
Flaw("depth-never-falls", "hops.limit", "A new chain inherits the old one's depth.").overrides(
    turns, "depth_after", lambda _, session, hop: max(session.depth, hop)
)
Flaw("person-keeps-depth", "hops.human", "Human input leaves the depth as it is.").overrides(
    turns, "take_human_input", lambda _, session, now_ms: setattr(session, "human_ms", now_ms)
)
Flaw("breaker-at-14", "breaker.trips", "The 13th message passes.").shifts(
    limits, "BREAKER_MESSAGES", +1
)
Flaw("breaker-at-12", "breaker.trips", "The 12th message trips it.").shifts(
    limits, "BREAKER_MESSAGES", -1
)
Flaw("breaker-window-long", "breaker.trips", "Its window is 1 ms too long.").shifts(
    limits, "BREAKER_MS", +1
)
Flaw("breaker-window-short", "breaker.trips", "Its window is 1 ms too short.").shifts(
    limits, "BREAKER_MS", -1
)
Flaw("breaker-one-way", "breaker.trips", "Each direction is counted alone.").overrides(
    limits, "pair_traffic_ms", lambda real, sender, sent, target, _: real(sender, sent, target, [])
)
Flaw("cut-off-for-ever", "breaker.resets", "Human input ends no cut-off.").overrides(
    delivery, "lift_cut_offs", lambda *_: None
)
Flaw("clock-drains-bucket", "clock.steps", "A step back makes a bucket negative.").overrides(
    limits,
    "refilled",
    lambda real, b, now_ms: real(
        Bucket(b.credit_ms + 2 * min(0, now_ms - b.at_ms), b.at_ms), now_ms
    ),
)
Flaw("clock-fills-bucket", "clock.steps", "A step back refills a bucket.").overrides(
    limits,
    "refilled",
    lambda real, b, now_ms: real(Bucket(b.credit_ms, now_ms - abs(now_ms - b.at_ms)), now_ms),
)
Flaw("start-is-free", "hops.start", "`start_session` takes no token.").overrides(
    delivery,
    "charge",
    lambda real, tx, account, key, text: tx.session(key).start or real(tx, account, key, text),
)
Flaw("start-resets-hops", "hops.start", "A started session begins a new chain.").overrides(
    starting,
    "start",
    lambda real, tx, start, *rest: (
        setattr(tx.session(start.starter), "depth", 0) or real(tx, start, *rest)  # type: ignore[func-returns-value]
    ),
)

"""Taint on its way from one conversation to another."""

from mailwright_conformance.checks.driver import BOTH, CLEAN, PRIVATE, TAINTS, UNTRUSTED, either
from mailwright_conformance.checks.mailbox.driver import PERSON, MailboxDriver, check
from mailwright_conformance.checks.texts import frame_of
from mailwright_sim.protocol import Claim, Damage, Outward, Taint, Tamper


@check("taint.stamp", each=TAINTS)
def message_carries_its_senders_taint(m: MailboxDriver, taint: Taint) -> None:
    run = m.start("nightly", taint)
    for body in ["done", '{"taint": {"private": false, "untrusted": false}}']:
        m.send(body, run=run)
        m.expect("taint of the message", m.receive().taint, taint)


@check("taint.stamp")
def stamp_is_of_the_moment_of_sending(m: MailboxDriver) -> None:
    run, so_far = m.start("nightly"), CLEAN
    for reading in [UNTRUSTED, PRIVATE, CLEAN]:
        m.send(run=run)
        m.read(run, reading)
        m.expect("taint of the message", m.receive().taint, so_far)
        so_far = either(so_far, reading)


@check("taint.stamp")
def stamp_is_of_the_run_not_the_producer(m: MailboxDriver) -> None:
    runs = {m.start("nightly", taint, agent="sender1"): taint for taint in [BOTH, CLEAN]}
    for run, taint in runs.items():
        m.send(run=run)
        m.expect("taint of the message", m.receive().taint, taint)


@check("taint.merge", each=TAINTS)
def claim_merges_taint(m: MailboxDriver, own: Taint) -> None:
    for taint in TAINTS.values():
        receiver = m.start("chat", own)
        sent = m.send(run=m.start("nightly", taint))
        m.claim_one(run=receiver)
        m.expect("taint before the confirm", m.taint(receiver), either(own, taint))
        m.confirm(sent, agent=m.agent_of(receiver))
        m.expect("taint after the confirm", m.taint(receiver), either(own, taint))


@check("taint.merge", optional=True)
def every_message_of_a_claim_merges(m: MailboxDriver) -> None:
    m.need_room("pending_cap", 4)
    receiver = m.start("chat")
    sent = [m.send(run=m.start("nightly", taint)) for taint in [CLEAN, PRIVATE, UNTRUSTED, CLEAN]]
    m.expect_mail(sent, run=receiver)
    m.expect("taint of the receiver", m.taint(receiver), BOTH)


@check("taint.merge")
def taint_never_clears(m: MailboxDriver) -> None:
    run = m.start("chat", BOTH)
    m.read(run, CLEAN)
    m.expect_mail([m.send(run=m.start("nightly"))], run=run)
    m.expect_mail([], run=run)
    m.expect("taint of the receiver", m.taint(run), BOTH)


@check("taint.merge", each={"private": PRIVATE, "untrusted": UNTRUSTED})
def taint_crosses_relays(m: MailboxDriver, taint: Taint) -> None:
    previous = m.start("reader", taint)
    for name in ["relay1", "relay2", "relay3", "relay4"]:
        run = m.start(name)
        m.expect_mail([m.send(to=name, run=previous)], name, run=run)
        m.expect(f"taint of {name}", m.taint(run), taint)
        previous = run


@check("taint.merge")
def only_the_claiming_run_is_tainted(m: MailboxDriver) -> None:
    taker, bystander = m.start("chat", agent="sender1"), m.start("chat", agent="sender1")
    m.expect_mail([m.send(run=m.start("nightly", BOTH))], run=taker)
    m.expect_mail([], run=bystander)
    m.expect("taint of the other run", m.taint(bystander), CLEAN)


@check("taint.merge", optional=True)
def held_mail_taints_nobody(m: MailboxDriver) -> None:
    m.need_rule("delivery.inbound")
    m.send(run=m.start("nightly", BOTH))
    holder = m.start("chat", inbound="hold")
    m.expect_no_delivery(m.agent_of(holder), Claim("chat", holder))
    m.expect("taint of the holding run", m.taint(holder), CLEAN)


@check("taint.merge", optional=True)
def dismissed_mail_taints_nobody(m: MailboxDriver) -> None:
    receiver = m.start("chat")
    m.dismiss(m.send(run=m.start("nightly", BOTH)))
    m.expect_mail([m.send(run=m.start("nightly"))], run=receiver)
    m.expect("taint of the receiver", m.taint(receiver), CLEAN)


def _arrives_with_both_flags(m: MailboxDriver) -> None:
    receiver = (
        m.start("chat") if m.declares("taint.merge") and m.world.offers("run_taint") else None
    )
    message = m.receive(run=receiver)
    m.expect("taint of the message", message.taint, BOTH)
    if receiver:
        m.expect("taint of the receiver", m.taint(receiver), BOTH)
    if m.declares("taint.wrap"):
        m.expect("wrapped", message.wrapped, True)


@check("taint.unknown")
def unstamped_send_has_both_flags(m: MailboxDriver) -> None:
    for sender in ["nightly", "user"]:
        m.send(sender=sender)
        _arrives_with_both_flags(m)


@check("taint.unknown", optional=True)
def record_without_taint_has_both_flags(m: MailboxDriver) -> None:
    m.ok(PERSON, Tamper("chat", m.send(run=m.start("nightly")), "no-taint"))
    _arrives_with_both_flags(m)


@check("taint.partial", each={"half": "half-taint", "mistyped": "mistyped-taint"})
def damaged_taint_has_both_flags(m: MailboxDriver, damage: Damage) -> None:
    m.ok(PERSON, Tamper("chat", m.send(run=m.start("nightly")), damage))
    _arrives_with_both_flags(m)


@check("taint.wrap", each={"clean-receiver": CLEAN, "tainted-receiver": BOTH})
def only_untrusted_bodies_are_wrapped(m: MailboxDriver, own: Taint) -> None:
    frames = {}
    for taint in TAINTS.values():
        m.send("plainwords", run=m.start("nightly", taint))
        message = m.receive(run=m.start("chat", own))
        text = message.text or ""
        m.expect("wrapped", message.wrapped, taint.untrusted)
        m.require("plainwords" in text, "a text that shows the body", text)
        frames[taint] = frame_of(text, message.id, "plainwords")
    for wrapped, plain in [(UNTRUSTED, CLEAN), (BOTH, PRIVATE)]:
        adds_text = len(frames[wrapped]) > len(frames[plain])
        m.require(adds_text, "a wrapper in the text", frames[wrapped])


def _expect_interlock(m: MailboxDriver, run: str, *, closed: bool) -> None:
    if closed:
        m.refused(m.agent_of(run), Outward(run), "interlock")
    else:
        m.ok(m.agent_of(run), Outward(run))
    m.ok(m.agent_of(run), Outward(run, model_chosen=False))
    m.expect_mail([m.send(to="other", run=run)], "other")


@check("taint.interlock", each=TAINTS)
def interlock_follows_own_reading(m: MailboxDriver, taint: Taint) -> None:
    _expect_interlock(m, m.start("chat", taint), closed=taint == BOTH)


@check("taint.interlock", each=TAINTS)
def interlock_follows_mail(m: MailboxDriver, own: Taint) -> None:
    for taint in TAINTS.values():
        run = m.start("chat", own)
        m.expect_mail([m.send(run=m.start("nightly", taint))], run=run)
        _expect_interlock(m, run, closed=either(own, taint) == BOTH)

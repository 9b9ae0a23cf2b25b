"""Who may send, and under what name."""

from mailwright_conformance.checks.mailbox.driver import MailboxDriver, check
from mailwright_conformance.limits import NAME_CHARACTERS
from mailwright_sim.protocol import Claim, Send, StartRun

_GOOD = ["a", "7", "-", "_", "abcdefghijklmnopqrstuvwxyz-0123456789_", "n" * NAME_CHARACTERS]
_BAD = [
    "",
    "n" * (NAME_CHARACTERS + 1),
    *("Chat", "chat ", " chat", "chat\n", "\nchat", "chat\0", "chat/", "./chat", ".", ".."),
    *("../misnamed", ".misnamed", "misnamed/x", "misnamed\u00e9", "misnamed\u0663"),
    *(f"misnamed{character}x" for character in ".,:@AZ[^`{\\*+"),
]


@check("address.name")
def good_names_work(m: MailboxDriver) -> None:
    for name in _GOOD:
        m.send(sender=name, to=name)
        m.expect("sender", m.receive(name).sender, name)


@check("address.name", each={"recipient": "to", "sender": "sender"})
def bad_name_is_refused(m: MailboxDriver, field: str) -> None:
    for name in _BAD:
        m.send_refused("bad-name", body=None, **{field: name})
    m.expect("files made for a bad name", m.files_named("misnamed"), [])
    m.expect_mail([])
    m.expect_mail([], "n" * NAME_CHARACTERS)


@check("address.name", optional=True)
def run_cannot_bring_a_bad_name(m: MailboxDriver) -> None:
    if m.call("sender1", StartRun("run1", "Night Job")).result:
        m.refused("sender1", Send("nightly", "chat", "hello", run="run1"), "bad-name")
    m.send_refused("bad-name", to="Chat", run=m.start("nightly"))
    m.expect_mail([])


@check("address.identity")
def sender_is_stamped(m: MailboxDriver) -> None:
    m.send(sender="user", run=m.start("nightly"))
    m.expect("sender", m.receive().sender, "nightly")


@check("address.identity")
def run_without_identity_cannot_send(m: MailboxDriver) -> None:
    m.send_refused("no-identity", "off", run=m.start("nightly", identity=False))
    m.expect_mail([])


@check("address.identity")
def run_without_identity_gets_nothing(m: MailboxDriver) -> None:
    sent = m.send()
    run = m.start("chat", identity=False, inbound="accept")
    m.expect_no_delivery(m.agent_of(run), Claim("chat", run))
    m.expect_mail([sent])

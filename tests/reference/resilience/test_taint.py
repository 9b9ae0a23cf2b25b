"""Whatever cannot be read counts as private and untrusted."""

import shutil

import pytest

from mailwright import StoreError, Taint, open_mailbox
from mailwright.sessions import open_sessions
from session_support import add, events, refusal, row

BOTH = Taint(private=True, untrusted=True)


@pytest.mark.parametrize("chosen_id", [None, "mine"])
def test_a_conversation_resumed_in_another_store_is_not_clean(
    each_store, mailbox, configure, chosen_id
):
    with mailbox.run("chat", session=chosen_id) as run:
        assert run.taint == Taint()
        run.mark_read(private=True)
    configure(store="sqlite" if each_store == "files" else "files")
    with open_mailbox() as other:
        assert other.run("chat", session=run.session).taint == BOTH


def test_a_clean_conversation_resumes_clean(each_store, mailbox):
    with mailbox.run("chat") as run, open_mailbox() as other:
        assert other.run("chat", session=run.session).taint == Taint()


@pytest.mark.parametrize("lost", [[".taint"], [".taint", ".conversations"]])
def test_a_lost_taint_record_clears_nothing(mailbox, folder, lost):
    with mailbox.run("chat") as run:
        run.mark_read(private=True)
    for name in lost:
        shutil.rmtree(folder / name, ignore_errors=True)
    assert mailbox.run("chat", session=run.session).taint.private


def test_a_conversation_keeps_its_taint_without_an_identity(each_store, mailbox):
    with mailbox.run("chat") as run:
        run.mark_read(private=True)
    with mailbox.run("chat", session=run.session, identity=False) as nameless:
        assert (nameless.session, nameless.taint) == (None, Taint(private=True))
        nameless.mark_read(untrusted=True)
    assert mailbox.run("chat", session=run.session).taint == BOTH


@pytest.mark.parametrize("identity", [True, False])
def test_what_a_forked_child_reads_taints_its_parent(each_store, mailbox, forked, identity):
    run = mailbox.run("chat", identity=identity)
    with forked(lambda: run.mark_read(private=True, untrusted=True)) as child:
        child.result()
    assert refusal(run.check_outward).refusal == "interlock"


def test_two_runs_of_one_conversation_share_its_taint(each_store, mailbox):
    with mailbox.run("chat") as run, open_mailbox() as other:
        other.run("chat", session=run.session).mark_read(untrusted=True)
        assert run.send("nightly", "hi").message.taint == Taint(untrusted=True)


def test_a_deleted_session_says_so_and_keeps_its_taint(each_store, sessions):
    ann = add(sessions, "ann")
    ann.mark_read(private=True)
    sessions.delete("ann")
    assert refusal(ann.begin_turn).refusal == refusal(ann.acknowledge, ["m"]).refusal == "deleted"
    assert add(sessions, "ann", connected=False).taint == Taint(private=True)
    assert not row(sessions, "ann").connected


def test_a_session_registered_in_another_store_is_not_clean(sessions, configure):
    add(sessions, "ann").mark_read(private=True)
    configure(store="sqlite")
    with open_sessions() as other:
        assert (add(other, "ann").taint, add(other, "bob").taint) == (BOTH, Taint())


@pytest.mark.parametrize("change", [b'"private\\":true', b'["enrolled","cat",null]', b"second"])
def test_a_damaged_journal_line_stops_all_calls_until_a_repair(sessions, folder, cli, change):
    ann, _, _ = (add(sessions, key) for key in ("ann", "bob", "cat"))
    first, second = (ann.verbs.send("bob", text).id for text in ("first", "second"))
    ann.mark_read(private=True)
    sessions.connect("cat", False)
    sessions.close()
    journal = folder / ".sessions/journal"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(b"#" + line if change in line else line for line in lines))

    with open_sessions() as later:
        with pytest.raises(StoreError, match="mailwright repair"):
            add(later, "ann")
        assert "mailwright repair" in cli("status").out
        assert cli("repair").status == 0
        assert not any(each.connected for each in later.overview())
        assert add(later, "ann").taint == BOTH
        if change == b"second":
            assert [notice.id for notice in later.hosted("ann").begin_turn().notices] == [second]
        bob = add(later, "bob")
        later.retry("bob", first)
        bob.acknowledge(bob.wake().ids)
        assert events(later).count("delivered") == 1
    assert "lost no changes" in cli("repair").out

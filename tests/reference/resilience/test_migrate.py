"""`mailwright migrate`, between each pair of stores, while others work, and killed at any step."""

import itertools
import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

from mailwright import Mailbox, Settings, StoreError, Taint, open_mailbox, open_store
from mailwright._cli import main
from mailwright._stores.moving import migration
from mailwright.sessions import open_sessions
from session_support import add, next_message, row, until
from sweeps import sample, signal_self_at

PAIRS = list(itertools.permutations(["files", "sqlite", "postgres"], 2))


@pytest.fixture
def setting_of(request):
    def setting(kind):
        is_url = kind == "postgres"
        return request.getfixturevalue("postgres_server").new_store_url() if is_url else kind

    return setting


def fill():
    with open_mailbox() as mailbox, open_sessions() as sessions:
        with mailbox.run("nightly", session="night") as run:
            run.mark_read(private=True)
            ids = [run.send("chat", body, key=body).id for body in ("é\r\n", "2", "3", "4", "5")]
        mailbox.claim("chat", limit=1).confirm()
        mailbox.dismiss("chat", ids[1])
        for _ in range(5):
            mailbox.claim("chat", limit=1).release()
        mailbox.release("chat", ids[3])
        ann, _, cat = (add(sessions, key) for key in ("ann", "bob", "cat"))
        for session in (ann, cat):
            session.mark_read(untrusted=True)
        ann.verbs.send("bob", "hello")
        sessions.delete("cat")


def everything():
    with open_mailbox() as mailbox, open_sessions() as sessions:
        return (
            mailbox.messages("chat", resolved=True),
            mailbox.producers(),
            mailbox.run("nightly", session="night", listed=False).taint,
            sessions.overview(),
            sessions.view("ann").taint,
            list(sessions.ledger()),
        )


@pytest.mark.parametrize(("store_kind", "target"), PAIRS)
def test_everything_moves_there_and_back(configure, cli, setting_of, store_setting, target, home):
    configure("# A comment.")
    fill()
    before = everything()
    setting = setting_of(target)
    assert "Moved 5 messages" in cli("migrate", setting).out
    assert f'"{setting}"\n# A comment.' in (home / "config.toml").read_text()
    assert everything() == before
    assert "already" in cli("migrate", setting).out

    configure(store=setting, keep=0)
    with open_mailbox() as mailbox, open_sessions() as sessions:
        assert mailbox.send("chat", "2", sender="nightly", key="2").duplicate
        mailbox.claim("chat").confirm()
        assert add(sessions, "cat").taint == Taint(untrusted=True)
        assert next_message(add(sessions, "bob")).body == "hello"
    later = everything()
    assert cli("migrate", store_setting).status == 0
    assert everything() == later != before


@pytest.mark.parametrize(("store_kind", "target"), PAIRS)
def test_running_processes_follow_and_lose_nothing(
    mailbox, sessions, configure, spawn, command, setting_of, target
):
    configure(pending_cap=100_000)
    ann, bob = add(sessions, "ann"), add(sessions, "bob")
    run = mailbox.run("job", scheduled=True)
    run.send("job", "being worked on")
    claim, sent = run.claim(), []
    moving = spawn(*command, "migrate", setting_of(target))
    while moving.poll() is None:
        sent.append(run.send("chat", str(len(sent))).id)
        mailbox.wait("nobody", 0.01)
    assert moving.returncode == 0, moving.stderr.read()

    sent.append(run.send("chat", "afterwards").id)
    assert ann.verbs.send("bob", "hello").landing == "started"
    assert next_message(bob).body == "hello"
    with open_mailbox() as later:
        assert len(later.claim("job")) == 0
        claim.confirm()
        assert [message.id for message in later.messages("chat")] == sent
        assert (later.messages("job"), len(later.roster())) == ([], 1)


def test_a_launched_program_answers_in_the_new_store(configure, cli, gate, tmp_path):
    configure("[agents.slow]", f"command = {json.dumps(['sh', '-c', 'touch began; cat gate'])}")
    with open_sessions() as sessions:
        lead = add(sessions, "lead", workspace=str(tmp_path))
        key = lead.tools["start_session"]({"agent": "slow", "task": "wait"}).split()[3][:-1]
        until((tmp_path / "began").exists)
        assert cli("migrate", "sqlite").status == 0
        state = row(sessions, key).state
        gate.write_text("the answer")
        assert (state, next_message(lead).body) == ("running", "the answer")


@pytest.mark.parametrize(("store_kind", "target"), PAIRS)
def test_it_can_be_killed_at_any_step(configure, cli, forked, setting_of, store_kind, target, home):
    def migrate_and_die_at(step):
        sys.argv = ["pytest", "migrate", setting]
        steps = signal_self_at(step, signal.SIGKILL)
        with pytest.raises(SystemExit):
            main()
        return steps[0]

    def attempt(step):
        nonlocal setting
        shutil.rmtree(home)
        configure(store=setting_of(store_kind))
        fill()
        setting, (mail, *rest) = setting_of(target), everything()
        with forked(lambda: migrate_and_die_at(step)) as child:
            steps = child.result()
        with open_mailbox() as mailbox:
            mail.append(mailbox.send("chat", "meanwhile", sender="nightly").message)
        assert everything() == (mail, *rest), step
        assert cli("migrate", setting).status == 0, step
        assert everything() == (mail, *rest), step
        return steps

    setting = None
    steps = attempt(0)
    for step in sample(range(1, steps + 1), 5):
        attempt(step)


def test_a_copy_that_differs_is_not_switched_to(configure, cli, home, monkeypatch):
    fill()
    before, copy = everything(), migration._copy

    def lossy_copy(contents, *rest):
        contents.mail["chat"].pop()
        copy(contents, *rest)

    monkeypatch.setattr(migration, "_copy", lossy_copy)
    assert "differs in its mail" in cli("migrate", "sqlite").error()
    assert '"files"' in (home / "config.toml").read_text()
    assert everything() == before


def test_a_store_with_sessions_of_its_own_is_not_overwritten(sessions, configure, cli):
    add(sessions, "ann")
    configure(store="sqlite")
    assert "of its own" in cli("migrate", "files").error()


def test_the_old_store_takes_no_more_mail(each_store, mailbox, cli, store_setting, folder):
    assert cli("migrate", "sqlite" if each_store == "files" else "files").status == 0
    with Mailbox(open_store(store_setting, folder), Settings(enabled=True)) as old:
        with pytest.raises(StoreError, match="migrate"):
            old.send("chat", "hi", sender="a")
        with pytest.raises(StoreError, match="migrate"):
            old.run("chat", listed=False)


@pytest.mark.parametrize("store_kind", ["postgres"])
def test_the_same_store_by_another_address_is_refused(mailbox, cli, store_setting, take):
    mailbox.send("chat", "hi", sender="a")
    assert "store in use" in cli("migrate", f"{store_setting}&connect_timeout=9").error()
    assert take() == ["hi"]


def test_a_bad_target_changes_nothing_and_shows_no_password(mailbox, cli, tmp_path, take, initdb):
    mailbox.send("chat", "hi", sender="a")
    assert "STORE must be" in cli("migrate", "mysql://me:secret@db").error()
    assert "secret" not in cli("migrate", f"postgresql://me:secret@/db?host={tmp_path}").error()
    assert take() == ["hi"]


def test_a_file_store_of_format_1_moves_whole(mailbox, cli, folder):
    tests = Path(__file__).parents[1]
    for part in ("stores/format-1/files", "sessions/format-1"):
        shutil.copytree(tests / part, folder, dirs_exist_ok=True)
    (folder / "chat/broken.json").write_text("{")
    before, ledger = (
        mailbox.messages("chat", resolved=True),
        (folder / "msgs-2027-01.jsonl").read_text(),
    )
    assert "left in the old store" in cli("migrate", "sqlite").err
    assert mailbox.messages("chat", resolved=True) == before
    assert mailbox.run("nightly", session="night").taint == Taint(private=True)
    assert cli("session", "ledger", "--json").out.startswith(ledger)

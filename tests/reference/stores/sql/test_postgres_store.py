import contextlib
import itertools
import selectors
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import freezegun
import pytest

from mailwright import Mailbox, Refused, Settings, StoreError, open_store
from mailwright.sessions import Sessions
from postgres_server import PostgresServer

WAIT_SECONDS = 60


@pytest.fixture
def store_kind():
    return "postgres"


@pytest.fixture
def disconnect(sql):
    """Has the server end every other connection, and waits until it has."""
    return lambda: sql(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        "WHERE application_name = 'mailwright'"
    )


def hears(watch, seconds=WAIT_SECONDS):
    with selectors.DefaultSelector() as selector:
        selector.register(watch.fileno(), selectors.EVENT_READ)
        return bool(selector.select(seconds))


def test_mailboxes_do_not_wait_on_each_other(new_store):
    store = new_store()
    mailbox = Mailbox(store, Settings(enabled=True))
    with ThreadPoolExecutor() as threads:
        with store.mail.transaction("chat", durable=True) as transaction:
            transaction.entries()
            blocked = threads.submit(mailbox.send, "chat", "waits", sender="nightly")
            threads.submit(mailbox.send, "other", "goes", sender="nightly").result(WAIT_SECONDS)
            assert not blocked.done()
        blocked.result(WAIT_SECONDS)


def test_schemas_are_separate_stores(mailbox, new_mailbox, postgres_server, take):
    other = new_mailbox(postgres_server.new_store_url())
    mailbox.send("chat", "here", sender="nightly")
    assert take(other) == []
    assert take() == ["here"]


def test_the_time_is_the_servers(mailbox):
    mailbox.recipients()
    with freezegun.freeze_time("2001-01-01"):
        sent = mailbox.send("chat", "hello", sender="nightly")
    assert abs(sent.message.sent_at - datetime.now(UTC)) < timedelta(hours=1)


@pytest.mark.parametrize("taken_meanwhile", [False, True])
def test_a_claim_ends_with_its_connection(mailbox, new_mailbox, disconnect, taken_meanwhile):
    mailbox.send("chat", "hello", sender="nightly")
    lost, rival = mailbox.claim("chat"), new_mailbox()
    assert len(rival.claim("chat")) == 0
    disconnect()
    again = rival.claim("chat") if taken_meanwhile else None
    with pytest.raises(Refused) as late:
        lost.confirm()
    assert late.value.refusal == "claim-lost"
    with again or mailbox.claim("chat") as claim:
        assert [delivery.message.redelivery for delivery in claim] == [True]


def test_a_run_rejoins_the_roster_after_a_lost_connection(mailbox, disconnect):
    run = mailbox.run("chat")
    disconnect()
    assert mailbox.roster() == []
    run.send("other", "hello")
    assert [each.producer for each in mailbox.roster()] == ["chat"]


def test_a_session_is_registered_again_after_a_lost_connection(new_store, disconnect):
    with Sessions(new_store()) as sessions:
        session = sessions.register("ann", name="ann", agent="demo", workspace="shop")
        disconnect()
        with pytest.raises(Refused) as refused:
            session.begin_turn("hello")
        assert refused.value.refusal == "not-host"
        sessions.register("ann", name="ann", agent="demo", workspace="shop").begin_turn("hello")
        assert [each.state for each in sessions.overview()] == ["running"]


def test_a_connection_lost_before_the_commit_changed_nothing(mailbox, disconnect, take):
    mailbox.send("chat", "hello", sender="nightly")
    with pytest.raises(StoreError, match=r"^lost the connection to .*; nothing was changed$"):
        mailbox.claim("chat", fits=lambda _: disconnect())
    assert take() == ["hello"]


def test_a_connection_lost_in_the_commit_has_an_unknown_outcome(mailbox, sql, take):
    mailbox.recipients()
    sql("""
        CREATE FUNCTION hang_up() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); END';
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON messages INITIALLY DEFERRED
            FOR EACH ROW WHEN (new.body = 'fatal') EXECUTE FUNCTION hang_up()
    """)
    with pytest.raises(StoreError, match=r"^lost the connection to .*; it is not known whether"):
        mailbox.send("chat", "fatal", sender="nightly")
    mailbox.send("chat", "next", sender="nightly")
    assert take() == ["next"]


def test_a_write_that_the_server_turns_down_changed_nothing(mailbox, sql, take):
    mailbox.recipients()
    sql("ALTER TABLE messages ADD CONSTRAINT short CHECK (length(body) < 5)")
    with pytest.raises(StoreError, match=r'^cannot use .*"short"; nothing was changed$'):
        mailbox.send("chat", "too long", sender="nightly")
    mailbox.send("chat", "next", sender="nightly")
    assert take() == ["next"]


def test_a_watch_hears_its_own_channel_also_after_a_lost_connection(new_store, mailbox, disconnect):
    with contextlib.closing(new_store().watch("chat")) as watch:
        watch.clear()
        mailbox.send("other", "not for chat", sender="nightly")
        assert not hears(watch, 0.05)
        before = watch._followed
        disconnect()
        while watch._followed is before:
            assert hears(watch)
            watch.clear()
        assert not hears(watch, 0)
        mailbox.send("chat", "hello", sender="nightly")
        assert hears(watch)


def test_a_servers_defaults_cannot_weaken_the_store(store_setting, new_store):
    weak = ["synchronous_commit%3Doff", "default_transaction_isolation%3Dserializable"]
    weak += ["idle_session_timeout%3D1h", "DateStyle%3DGerman"]
    store = new_store(f"{store_setting}&options=" + "%20".join(f"-c{each}" for each in weak))
    names = ("synchronous_commit", "default_transaction_isolation", "idle_session_timeout")
    found = [store.database.read("SELECT current_setting(?1)", name)[0][0] for name in names]
    assert found == ["on", "read committed", "0"]
    assert store.now().utcoffset() == timedelta(0)


def test_a_role_needs_only_a_schema_of_its_own(postgres_server, sql, new_mailbox, take):
    sql("CREATE ROLE modest LOGIN PASSWORD 'modest'")
    mailbox = new_mailbox(f"{postgres_server.url_for('modest:modest')}&schema=modest")
    with pytest.raises(StoreError, match="permission denied for database"):
        mailbox.send("chat", "hello", sender="nightly")
    sql("CREATE SCHEMA modest AUTHORIZATION modest")
    mailbox.send("chat", "hello", sender="nightly")
    assert take(mailbox) == ["hello"]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres_server, sql, new_mailbox):
    sql("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(StoreError, match="encoding is LATIN1, and mail needs UTF8"):
        new_mailbox(postgres_server.url_for("postgres", "latin")).recipients()


def test_restarts_under_load_lose_no_acknowledged_message(initdb, folder):
    acknowledged, handed_over, confirmed = [], [], []
    progress, stop = threading.Semaphore(0), threading.Event()

    def keep_trying(action):
        with Mailbox(open_store(server.url, folder), Settings(enabled=True)) as mailbox:
            while not stop.is_set():
                try:
                    action(mailbox)
                except (StoreError, Refused):
                    stop.wait(0.02)

    def send(mailbox, numbers=itertools.count()):  # noqa: B008 - shared by the senders
        acknowledged.append(mailbox.send("chat", str(next(numbers)), sender="nightly").id)
        progress.release()

    def receive(mailbox):
        mailbox.wait("chat", 0.05)
        with mailbox.claim("chat") as claim:
            handed_over.extend(ids := [delivery.message.id for delivery in claim])
        confirmed.extend(ids)

    with PostgresServer(initdb) as server, ThreadPoolExecutor(4) as threads:
        workers = [threads.submit(keep_trying, each) for each in (send, send, receive, receive)]
        try:
            for mode in ("immediate", "fast", "immediate", None):
                while progress.acquire(blocking=False):
                    pass
                assert all(progress.acquire(timeout=WAIT_SECONDS) for _ in range(60))
                if mode:
                    server.stop(mode)
                    server.start()
        finally:
            stop.set()
        for worker in workers:
            worker.result()
        with Mailbox(open_store(server.url, folder), Settings(enabled=True)) as mailbox:
            waiting = [message.id for message in mailbox.messages("chat")]
    assert set(acknowledged) <= {*handed_over, *waiting}
    assert len(set(confirmed)) == len(confirmed) > 0
    assert not set(confirmed) & set(waiting)

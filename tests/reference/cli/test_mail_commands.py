import codecs
import os
import select
import subprocess
import sys
import time

import pytest

from mailwright import Taint

ESCAPES = "\x1b]0;title\x07\x1b[2J\r\x9b\x7f\u202eend"


def test_send_list_show_and_receive(each_store, configure, cli):
    sent = cli("msg", "send", "chat", "héllo", "--from", "a", "--reply-to", "m0", "--json").json()
    assert sent.items() >= {"from": "a", "to": "chat", "body": "héllo", "reply_to": "m0"}.items()
    assert (sent["status"], sent["taint"]) == ("pending", {"private": True, "untrusted": True})
    [listed] = cli("msg", "list", "--json").json()
    assert listed.items() <= sent.items()
    for start in (sent["id"], sent["id"][:6], sent["id"][-8:-4]):
        assert cli("msg", "show", start, "--json").json() == listed
    assert cli("msg", "show", sent["id"]).out.endswith("\n\nhéllo\n")
    [received] = cli("msg", "receive", "chat", "--json").json()
    assert (received["id"], received["origin"]) == (sent["id"], "peer")
    assert "> héllo" in received["text"]
    assert cli("msg", "receive", "chat", "--wait", 0.01, "--json").json() == []
    assert cli("msg", "list").out == "No messages wait.\n"
    assert "delivered" in cli("msg", "list", "--to", "chat", "--all").out


def test_send_says_whether_the_recipient_runs(each_store, mailbox, cli):
    assert "chat is not running" in cli("msg", "send", "chat", "hi").out
    with mailbox.run("chat", session="s1"):
        again = cli("msg", "send", "chat", "hi").out
        [live] = cli("msg", "agents", "--json").json()
        assert "s1" in cli("msg", "agents").out
    assert "chat is running" in again
    assert "Nothing new was sent" in again
    assert (live["producer"], live["pid"]) == ("chat", os.getpid())
    assert cli("msg", "agents").out == "No runs are live.\n"
    assert [message.sender for message in mailbox.messages("chat")] == ["user"]


def test_send_points_out_a_likely_typo(each_store, mailbox, cli):
    for name in ("chat", "chart"):
        mailbox.run(name).close()
    for body in "12":
        result = cli("msg", "send", "caht", body)
        assert (result.status, "did you mean chat?" in result.err) == (0, True)
    assert cli("msg", "send", "chart", "hi").err == cli("msg", "send", "backup", "hi").err == ""


def test_a_body_may_start_with_a_dash(configure, cli, take):
    cli("msg", "send", "chat", "- a list\n- of things", "--from", "a")
    cli("msg", "send", "--reply-to=m 0", "chat", "--help is a flag")
    cli("msg", "send", "chat", "--", "-5")
    assert take() == ["- a list\n- of things", "--help is a flag", "-5"]


def test_a_body_from_standard_input(configure, cli, take):
    configure(max_body_bytes=6)
    assert cli("msg", "send", "chat", "-", input=codecs.BOM_UTF8 + "é\r\nb\n".encode()).status == 0
    assert "send that file's path" in cli("msg", "send", "chat", "-", input=b"1234567").error()
    assert "not valid UTF-8" in cli("msg", "send", "chat", "-", input=b"\xff").error()
    assert take() == ["é\r\nb\n"]


def test_a_body_from_a_non_blocking_pipe_is_read_whole(configure, command, spawn, take):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with open(reader, "rb") as source, open(writer, "wb", buffering=0) as sink:  # noqa: PTH123
        sink.write(b"first half")
        sender = spawn(*command, "msg", "send", "chat", "-", stdin=source)
        while select.select([source], [], [], 0)[0] and sender.poll() is None:
            time.sleep(0.01)  # Nothing announces that a pipe has been emptied.
        assert os.get_blocking(reader)
        sink.write(b", second half")
    assert (sender.wait(), take()) == (0, ["first half, second half"])


def test_an_endless_input_is_refused(configure, command, spawn):
    with open("/dev/zero") as endless:  # noqa: PTH123
        sender = spawn(*command, "msg", "send", "chat", "-", stdin=endless)
    assert "over the limit" in sender.communicate()[1]
    assert sender.returncode == 1


def test_dismiss(each_store, mailbox, cli, statuses):
    first, second, _ = (mailbox.send("chat", body, sender="a").id for body in "123")
    mailbox.send("other", "4", sender="a")
    [dismissed] = cli("msg", "dismiss", first, first[-8:], "--json").json()
    assert (dismissed["status"], bool(dismissed["dismissed_at"])) == ("dismissed", True)
    assert "is dismissed" in cli("msg", "dismiss", second, first).error()
    assert statuses() == ["dismissed", "pending", "pending"]
    assert cli("msg", "dismiss", "--all", "--to", "chat").out == "Dismissed 2 messages.\n"
    assert cli("msg", "dismiss", "--all").out == "Dismissed 1 message.\n"


def test_status_shows_set_aside_mail_and_retry_revives_it(each_store, mailbox, cli, take):
    id = mailbox.send("chat", "hi", sender="a").id
    assert "not set aside" in cli("msg", "retry", id).error()
    for _ in range(5):
        mailbox.claim("chat").release()
    assert f"mailwright msg retry {id}" in cli("status").out
    assert cli("msg", "retry", id, "--json").json()["status"] == "pending"
    assert take() == ["hi"]


def test_status_says_why_mail_waits(each_store, mailbox, configure, cli):
    configure("producers.a.inbound = 'hold'", "producers.b.inbound = 'accept'", pending_cap=1)
    for name in "abcd":
        mailbox.send(name, "hi", sender="x")
    for name in "abc":
        mailbox.run(name).close()
    out = cli("status").out
    assert 'Mail for a waits: inbound is "hold"' in out
    assert "Mail for b waits: the next run takes it" in out
    assert "Mail for c waits: a scheduled run takes it, but a chat holds it" in out
    assert "Mail for d waits: no producer of that name" in out
    assert "a is full" in out
    backlog = cli("status", "--json").json()["mailboxes"][0]
    assert (backlog["name"], backlog["pending"], backlog["full"]) == ("a", 1, True)
    assert 0 <= backlog["oldest_age_seconds"] < 600


def test_status_says_where_each_setting_came_from(cli, home, monkeypatch, tmp_path):
    monkeypatch.setenv("MECHA_MESSAGES_DIR", str(tmp_path / "mail"))
    out = cli("status").out
    assert f"{home}/config.toml ($MAILWRIGHT_HOME; no file)" in out
    assert f"{tmp_path}/mail ($MECHA_MESSAGES_DIR)" in out
    assert "off (the default)" in out
    assert "mailwright features enable messages" in out


@pytest.mark.parametrize(
    "words", ["send a b", "list", "show 1", "dismiss --all", "retry 1", "agents", "receive a"]
)
def test_while_off_every_command_refuses(cli, home, words):
    assert "mailwright features enable messages" in cli("msg", *words.split()).error()
    assert not home.exists()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["msg", "send", "../up", "hi"], "not a valid name"),
        (["msg", "send", "chat", "hi", "--from", "A\nB"], "not a valid name"),
        (["msg", "send", "chat", " "], "blank"),
        (["msg", "send", "chat"], "Missing argument"),
        (["msg", "send", "chat", "--jsno"], "No such option"),
        (["msg", "list", "--to", ""], "not a valid name"),
        (["msg", "show", ""], "no message has an id"),
        (["msg", "show", "\x1b[2J"], "no message has an id"),
        (["msg", "show", "2"], "fits 2 messages"),
        (["msg", "dismiss"], "either ids, or --all"),
        (["msg", "receive", "chat", "--wait", "nan"], "not a number"),
        (["msg", "receive", "chat", "--wait", "-1"], "--wait"),
        (["features", "enable", "mail"], "messages"),
        (["mgs"], "No such command"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(mailbox, cli, statuses, arguments, problem):
    for body in "12":
        mailbox.send("chat", body, sender="a")
    error = cli(*arguments).error()
    assert problem in error
    assert error[:-1].isprintable()
    assert (mailbox.recipients(), statuses()) == (["chat"], ["pending", "pending"])


def test_a_broken_store_is_one_line(each_store, configure, cli, folder):
    if each_store == "postgres":
        configure(store=f"postgresql:///mail?host={folder}")
    folder.write_text("not a folder")
    for words in ("send chat hi", "list", "receive chat", "agents"):
        assert "cannot" in cli("msg", *words.split()).error()


def test_a_store_behind_a_dangling_link_is_one_line(configure, cli, home):
    configure(dir="link/mail")
    (home / "link").symlink_to("unmounted/drive")
    for words in ("msg send chat hi", "msg receive chat", "session list"):
        assert f"No such file or directory ({home}/link/mail)" in cli(*words.split()).error()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_help_to_a_full_disk_is_one_line(command, spawn):
    helper = spawn("sh", "-c", '"$@" >/dev/full', "sh", *command, "msg", "--help")
    assert helper.communicate()[1] == "Error: No space left on device\n"
    assert helper.returncode == 1


def test_no_output_can_drive_a_terminal(mailbox, cli):
    id = mailbox.send("chat", ESCAPES, sender="a", reply_to=ESCAPES, taint=Taint()).id
    for words in ("list", "list --json", f"show {id}", f"show {id} --json", "receive chat"):
        out = cli("msg", *words.split()).out
        assert "title" in out
        assert out.replace("\n", "").isprintable()


def test_receive_waits(each_store, mailbox, command, spawn, statuses):
    receiver = spawn(*command, "msg", "receive", "chat", "--wait", "inf")
    mailbox.send("chat", "hi", sender="a")
    assert "> hi" in receiver.communicate()[0]
    assert (receiver.returncode, statuses()) == (0, ["delivered"])


@pytest.mark.parametrize("redirection", [">&-", "1</dev/null", ">/dev/full"])
def test_receive_loses_nothing_to_a_broken_output(mailbox, command, spawn, take, redirection):
    if "full" in redirection and sys.platform != "linux":
        pytest.skip("only Linux has /dev/full")
    mailbox.send("chat", "hi", sender="a")
    receiver = spawn("sh", "-c", f'"$@" {redirection}', "sh", *command, "msg", "receive", "chat")
    [line] = receiver.communicate()[1].splitlines()
    assert (receiver.returncode, "standard output" in line) == (1, True)
    assert take() == ["hi"]


def test_receive_loses_nothing_to_a_reader_that_leaves(mailbox, command, spawn, take):
    mailbox.send("chat", "hi", sender="a")
    receiver = spawn(*command, "msg", "receive", "chat")
    assert os.read(receiver.stdout.fileno(), 1) == b"<"
    receiver.stdout.close()
    assert (receiver.wait(), take()) == (1, ["hi"])


def test_send_loads_only_what_it_needs(configure, command, tmp_path):
    traced = [sys.executable, "-X", "importtime", *command[1:], "msg", "send", "chat", "hi"]
    log = subprocess.run(traced, capture_output=True, text=True, check=True, cwd=tmp_path).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    slow = (
        "mailwright_sim mailwright_conformance mcp rich tomlkit psutil asyncio importlib.metadata"
    )
    assert not loaded.intersection(slow.split())

import fcntl
import json
import re
from pathlib import Path

import pytest

from mailwright._hosts import hook as hook_module


def event(name="UserPromptSubmit", **fields):
    return json.dumps({"hook_event_name": name, "session_id": "1", "cwd": "/"} | fields)


@pytest.fixture
def hook(cli, configure, monkeypatch):
    """Gives what the hook shows the model, and what it shows the person."""
    monkeypatch.setattr(hook_module, "TIME_LIMIT_SECONDS", 120)
    configure(inbound="accept")

    def fire(name="UserPromptSubmit", **fields):
        result = cli("hook", "--as", "chat", input=event(name, **fields).encode())
        assert result.status == 0
        reply = json.loads(result.out or "{}")
        output = reply.get("hookSpecificOutput", {"hookEventName": name, "additionalContext": ""})
        assert output["hookEventName"] == name
        return output["additionalContext"], reply.get("systemMessage", "")

    return fire


@pytest.mark.parametrize("name", ["SessionStart", "UserPromptSubmit", "PostToolBatch"])
def test_mail_is_delivered_at_the_top_of_a_turn(each_store, mailbox, hook, statuses, name):
    mailbox.send("chat", "hi", sender="a")
    context, _ = hook(name, prompt="half a pair: \ud83d")
    assert re.search(r"(?s)not from the user.*<untrusted-data>.*> hi", context)
    assert (statuses(), hook(name)) == (["delivered"], ("", ""))


def test_nothing_is_taken_at_a_stop_or_in_a_subagent(mailbox, hook, statuses):
    mailbox.send("chat", "hi", sender="a")
    assert hook("Stop") == hook("SubagentStop") == hook("PostToolBatch", agent_id="a") == ("", "")
    assert statuses() == ["pending"]


def test_nothing_is_taken_in_a_launched_session(mailbox, hook, statuses, monkeypatch):
    monkeypatch.setenv("MAILWRIGHT_SESSION", "s-1")
    mailbox.send("chat", "hi", sender="a")
    assert (hook(), statuses()) == (("", ""), ["pending"])


def test_by_default_it_holds_and_tells_the_person(mailbox, hook, configure, statuses):
    configure(pending_cap=2)
    for body in "12":
        mailbox.send("chat", body, sender="a")
    context, notice = hook("SessionStart")
    assert "2 messages for chat are held. `mailwright msg list" in notice
    assert "mailbox chat is full" in notice
    assert (context, statuses()) == ("", ["pending", "pending"])


def test_while_off_it_is_silent(mailbox, hook, configure):
    mailbox.send("chat", "hi", sender="a")
    configure(enabled=False, inbound="accept")
    assert hook() == ("", "")


def test_it_confirms_only_what_fits(mailbox, hook, statuses):
    for number in range(3):
        mailbox.send("chat", f"{number}{'🙂' * 2000}", sender="a")
    context, _ = hook()
    assert len(context.encode("utf-16-le")) // 2 <= 10_000
    assert context.endswith("More mail waits, and comes next time.")
    assert statuses() == ["delivered", "delivered", "pending"]
    assert "> 2🙂" in hook()[0]


def test_a_long_body_arrives_as_a_pointer_that_outlasts_pruning(mailbox, hook, configure, statuses):
    configure(inbound="accept", keep=0)
    mailbox.send("chat", "x" * 20_000, sender="a")
    context, _ = hook()
    assert "untrusted data" in context
    saved = Path(re.search(r"Read the file (.+\.txt)", context)[1]).read_text()
    assert re.search(r"(?s)not from the user.*> x{20000}\n", saved)
    assert statuses() == []


def test_it_tells_the_person_of_a_broken_store_or_config(hook, folder, home):
    folder.write_text("not a folder")
    assert "no mail was delivered: cannot read mailbox chat" in hook()[1]
    (home / "config.toml").write_text("[messages")
    assert "not valid TOML" in hook()[1]


def test_it_gives_up_on_a_locked_mailbox(mailbox, hook, folder, monkeypatch, statuses):
    mailbox.send("chat", "hi", sender="a")
    monkeypatch.setattr(hook_module, "TIME_LIMIT_SECONDS", 1)
    with (folder / "chat/.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "gave up waiting" in hook()[1]
    assert statuses() == ["pending"]


@pytest.mark.parametrize(
    ("words", "input"), [("", event()), ("--ass chat", event()), ("--as chat", "not JSON")]
)
def test_misuse_never_blocks_the_host(cli, words, input):
    result = cli("hook", *words.split(), input=input.encode())
    assert result.error()
    assert result.status == 1


def test_inside_a_job_it_leaves_the_chats_mail(mailbox, hook, configure, monkeypatch, statuses):
    configure()
    monkeypatch.setenv("MAILWRIGHT_AS", "nightly")
    for name in ("chat", "nightly"):
        mailbox.send(name, f"for {name}", sender="a")
    assert "> for nightly" in hook()[0]
    assert statuses() == ["pending"]


def test_a_host_that_has_gone_gets_no_mail_confirmed(mailbox, configure, command, spawn, statuses):
    configure(inbound="accept")
    mailbox.send("chat", "hi", sender="a")
    process = spawn(*command, "hook", "--as", "chat")
    process.stdout.close()
    process.stdin.write(event())
    process.stdin.close()
    assert (process.wait(), statuses()) == (1, ["pending"])


def test_eight_hooks_deliver_each_message_once(
    each_store, mailbox, configure, command, spawn, monkeypatch
):
    monkeypatch.setenv("MAILWRIGHT_TIMEOUT_SECONDS", "120")
    configure(inbound="accept")
    ids = [mailbox.send("chat", f"{number:4000}", sender="a").id for number in range(14)]
    # On a busy machine a hook gives up, and leaves its share for the next event.
    patient = "from mailwright._hosts import hook; hook.TIME_LIMIT_SECONDS = 120"
    patient += "; from mailwright._cli import main; main()"
    hooks = [spawn(command[0], "-Pc", patient, "hook", "--as", "chat") for _ in range(8)]
    for process in hooks:
        process.stdin.write(event())
        process.stdin.close()
    output = "".join(process.stdout.read() for process in hooks)
    assert [process.wait() for process in hooks] == [0] * 8
    assert [output.count(id) for id in ids] == [1] * 14
    assert mailbox.messages("chat") == []

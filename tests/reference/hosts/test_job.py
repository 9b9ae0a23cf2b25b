import os
import signal

import pytest

from mailwright import Taint


@pytest.fixture
def job(spawn, command, configure):
    """Starts a shell script under `mailwright run`. In it, "$@" is the mailwright command."""

    def start(script):
        return spawn(*command, "run", "--as", "nightly", "--", "sh", "-c", script, "sh", *command)

    return start


def test_mail_is_piped_in_and_confirmed_on_success(each_store, mailbox, job, statuses):
    mailbox.send("nightly", "x" * 60_000, sender="chat")
    mailbox.send("nightly", "y" * 60_000, sender="chat")
    mailbox.send("chat", "not for the job", sender="a")
    process = job('cat; "$@" msg agents; "$@" msg send chat done --from user')
    out, err = process.communicate()
    assert (process.returncode, out.count("not from the user"), out.count("xx")) == (0, 2, 30_000)
    assert f" {process.pid} " in out
    assert "ignoring --from" in err
    assert (statuses("nightly"), mailbox.roster()) == (["delivered"] * 2, [])
    assert [(m.sender, m.taint) for m in mailbox.messages("chat")] == [
        ("a", Taint(True, True)),
        ("nightly", Taint(True, True)),
    ]


@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -9 $$", 137)])
def test_a_command_that_fails_gets_the_same_mail_next_time(mailbox, job, script, status):
    id = mailbox.send("nightly", "hi", sender="chat").id
    assert job(script).wait() == status
    again = job("cat").communicate()[0]
    assert id in again
    assert "you may have seen it before" in again


def test_the_fifth_failure_is_reported(mailbox, job, statuses):
    id = mailbox.send("nightly", "hi", sender="chat").id
    for _ in range(4):
        mailbox.claim("nightly").release()
    assert f"mailwright msg retry {id}" in job("exit 1").communicate()[1]
    assert statuses("nightly") == ["set-aside"]


def test_a_signal_is_passed_on(each_store, mailbox, job, statuses):
    mailbox.send("nightly", "hi", sender="chat")
    process = job("echo ready; exec sleep 60")
    assert process.stdout.readline() == "ready\n"
    process.terminate()
    assert (process.wait(), statuses("nightly")) == (128 + signal.SIGTERM, ["pending"])


def test_a_killed_wrapper_loses_nothing_though_its_command_lives(each_store, mailbox, job, take):
    mailbox.send("nightly", "hi", sender="chat")
    process = job("echo $$; exec sleep 60")
    command_pid = int(process.stdout.readline())
    try:
        process.kill()
        assert mailbox.wait("nightly", 30)
        assert take("nightly") == ["hi"]
    finally:
        os.kill(command_pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("program", "status", "cause"), [("./missing", 127, "no such"), ("./job", 126, "chmod +x")]
)
def test_an_unusable_program_costs_no_handover(mailbox, cli, tmp_path, program, status, cause):
    (tmp_path / "job").write_text("#!/bin/sh\n")
    mailbox.send("nightly", "hi", sender="chat")
    result = cli("run", "--as", "nightly", "--", program)
    assert (result.status, cause in result.error()) == (status, True)
    assert [message.failures for message in mailbox.messages("nightly")] == [0]


@pytest.mark.parametrize(
    ("setting", "warning"), [({"enabled": False}, "are off"), ({"inbound": "hold"}, "is held")]
)
def test_it_follows_the_switch_and_the_policy(mailbox, job, configure, take, setting, warning):
    mailbox.send("nightly", "hi", sender="chat")
    configure(**setting)
    out, err = job("cat; echo ran").communicate()
    assert (out, warning in err) == ("ran\n", True)
    configure()
    assert take("nightly") == ["hi"]

import pytest

from session_support import add, row


def test_each_mention_becomes_one_line_of_fact(sessions):
    ann = add(sessions, "ann")
    add(sessions, "ui", name="Login\nrework", agent="codex").begin_turn()
    add(sessions, "one", name="Twin")
    add(sessions, "two", name="Twin")
    turn = ann.begin_turn("@session[Login\nrework], @session[Twin], @session[Login], @session[Ann]")
    assert turn.text.split("\n\n") == [
        'Session "Login\\nrework" has the key ui, is on the agent "codex", and is running.',
        '2 sessions are named "Twin", so none was chosen.',
        'No session is named "Login". It may have been renamed or deleted.',
    ]


@pytest.mark.parametrize(
    "name", ["fix [urgent]", "C:\\", "\\]", "@session[x]", " 日本 ", "]" * 1024]
)
def test_what_the_menu_writes_finds_that_session(sessions, name):
    ann = add(sessions, "ann")
    add(sessions, "bob", name=name)
    [candidate] = sessions.candidates(viewer="ann")
    assert [m.key for m in ann.begin_turn(f"see {candidate.mention}] now").mentions] == ["bob"]


def test_the_menu_puts_the_best_matches_first_and_shows_what_a_row_needs(sessions):
    add(sessions, "a", name="Blog", kind="terminal")
    add(sessions, "b", name="login", connected=False).begin_turn()
    add(sessions, "c", name="Logs", kind="internal")
    add(sessions, "d", name="Docs")
    rows = [(s.name, s.agent, s.kind, s.state) for s in sessions.candidates("LOG")]
    assert rows == [("login", "bot", "normal", "running"), ("Blog", "bot", "terminal", "idle")]


def test_an_earlier_mention_never_leads_to_another_session(sessions):
    add(sessions, "ui", name="Login", connected=False)
    assert sessions.resolve("Login", "ui").key == "ui"
    assert not row(sessions, "ui").connected
    sessions.rename("ui", "Sign-in")
    add(sessions, "new", name="Login")
    renamed = sessions.resolve("Login", "ui")
    assert (renamed.status, renamed.key) == ("renamed", None)
    assert renamed.text == 'Session "Login" has been renamed to "Sign-in".'
    sessions.delete("ui")
    deleted = sessions.resolve("Login", "ui")
    assert (deleted.status, deleted.key) == ("deleted", None)

import codecs

import pytest

from mailwright import ConfigError, Settings, open_mailbox
from mailwright._common.config import load_config
from mailwright._stores.registry import STORES, without_password


@pytest.fixture
def config(home):
    home.mkdir()
    return home / "config.toml"


def test_the_defaults(home):
    loaded = load_config(STORES)
    expected = Settings(enabled=False, pending_cap=50, max_body_bytes=65_536, keep=100)
    assert (loaded.settings, loaded.store) == (expected, "files")
    assert loaded.directory == home / "messages"


def test_a_bom_and_crlf_change_nothing(config):
    config.write_bytes(codecs.BOM_UTF8 + b"[messages]\r\nenabled = true\r\nkeep = 3\r\n")
    assert load_config(STORES).settings == Settings(enabled=True, keep=3)


def test_an_open_mailbox_follows_each_edit(config):
    config.write_text("messages.keep = 1")
    with open_mailbox() as mailbox:
        for keep in (12, 13, 1):
            config.write_text(f"messages.keep = {keep}")
            assert mailbox.settings().keep == keep
        config.unlink()
        assert mailbox.settings() == Settings()


def test_where_the_store_is(config, home, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for setting, expected in [("mail", home / "mail"), ("~/mail", tmp_path / "mail")]:
        config.write_text(f"messages.dir = '{setting}'")
        assert load_config(STORES).directory == expected
    for variable in ("MECHA_MESSAGES_DIR", "MAILWRIGHT_MESSAGES_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
        assert load_config(STORES).directory == tmp_path / variable


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            b"[messages]\nenabeld = true",
            "messages.enabeld is not a setting (did you mean enabled?)",
        ),
        (b"[message]", "message is not a setting (did you mean messages?)"),
        (b"enabled = true", "enabled belongs under a [messages] line"),
        (b"messages = true", "messages must be a table"),
        (b"messages.enabled = 'yes'", "messages.enabled must be true or false, not 'yes'"),
        (b"messages.inbound = 'Accept'", 'inbound must be "accept" or "hold" or "refuse"'),
        (b"messages.pending_cap = 0", "messages.pending_cap must be a whole number from 1 to"),
        (b"messages.keep = true", "messages.keep must be a whole number from 0 to"),
        (b"messages.dir = ''", "messages.dir must be a path"),
        (b"messages.producers.Chat.inbound = 'hold'", "Chat is not a producer's name"),
        (b"messages.producers.chat.keep = 1", "producers.chat.keep is not a setting; use inbound"),
        (b"[messages]\ninbound = accept", "is not valid TOML: Invalid value (at line 2"),
        ("[messages]".encode("utf-16"), "is not UTF-8 text"),
    ],
)
def test_an_error_names_the_file_the_key_and_what_is_allowed(config, cli, content, problem):
    config.write_bytes(content)
    error = cli("msg", "list").error()
    assert str(config) in error
    assert problem in error


def test_a_relative_home_needs_a_working_directory(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("MAILWRIGHT_HOME", "home")
    tmp_path.rmdir()
    assert "the working directory is gone" in cli("status").error()


def test_no_password_is_shown(config, cli):
    config.write_text("messages.store = 'mysql://me:hunter2@db/mail'")
    with pytest.raises(ConfigError, match=r"messages\.store must be") as error:
        load_config(STORES)
    assert "hunter2" not in str(error.value)
    config.write_text("messages.store = 'postgresql://me:hunter2@db/mail'")
    assert "postgresql://me@db/mail " in cli("status").out
    assert without_password("postgresql://db/mail?password=hunter2") == "postgresql://db/mail"
    assert without_password("postgresql://db:5432?password=hun@ter2") == "postgresql://..."


def test_a_projects_file_is_ignored_with_a_warning(cli, tmp_path, monkeypatch):
    project_file = tmp_path / "mailwright.toml"
    project_file.write_text("[messages]\nenabled = true\ninbound = 'accept'")
    (tmp_path / "src").mkdir()
    monkeypatch.chdir(tmp_path / "src")
    result = cli("features")
    assert "messages: off" in result.out
    assert f"Warning: ignoring [messages] in {project_file}" in result.err
    with pytest.warns(UserWarning, match="mailwright.toml"), open_mailbox() as mailbox:
        assert mailbox.settings() == Settings()


def test_features_makes_a_private_config(cli, home):
    assert "messages: on" in cli("features", "enable", "messages").out
    assert [path.stat().st_mode & 0o777 for path in (home, *home.iterdir())] == [0o700, 0o600]
    assert "messages: off" in cli("features", "disable", "messages").out


@pytest.mark.parametrize(
    "content",
    [
        b"# mine\n[messages]  # all of it\nenabled = false  # for now\nkeep = 3\n",
        codecs.BOM_UTF8 + b"# mine\r\n[messages]\r\nenabled = false\r\n",
        b"messages = { enabled = false }  # inline\n",
        b"messages.enabled = false\nmessages.keep = 3\n",
    ],
)
def test_features_changes_one_word(config, cli, content):
    config.write_bytes(content)
    cli("features", "enable", "messages")
    assert config.read_bytes() == content.replace(b"false", b"true")


@pytest.mark.parametrize(
    "content",
    ["[messages.producers.chat]\ninbound = 'accept'", "messages.producers.chat.inbound = 'accept'"],
)
def test_features_adds_the_switch_and_keeps_a_link(config, cli, tmp_path, content):
    (tmp_path / "dotfile").write_text(content)
    config.symlink_to(tmp_path / "dotfile")
    cli("features", "enable", "messages")
    assert load_config(STORES).settings == Settings(enabled=True, inbound_for={"chat": "accept"})
    assert config.is_symlink()


def test_features_leaves_a_bad_config_alone(config, cli):
    config.write_text("[messages]\nkep = 3")
    assert "did you mean keep?" in cli("features", "enable", "messages").error()
    assert config.read_text() == "[messages]\nkep = 3"

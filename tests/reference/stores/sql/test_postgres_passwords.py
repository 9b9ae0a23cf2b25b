import sys
import traceback

import pytest

from mailwright import ConfigError, MailwrightError, open_store

PIECES = ("hunter", "gatherer")
# FOLDER is one of the test's own, in which no server listens.
MAY_CONNECT = ("cannot connect", "")
URLS = {
    "postgresql://me:hunter-gatherer@FOLDER/mail": "cannot connect",
    "postgresql://me@FOLDER/mail?password=hunter-gatherer": "cannot connect",
    "postgresql://me:hunter@gatherer@FOLDER/mail": "@ is written %40",
    "postgresql://me:hunter/gatherer@FOLDER/mail": "/ is %2F",
    "postgresql://me:hunter?gatherer@FOLDER/mail": "? is %3F",
    "postgresql://FOLDER:5432?password=hunter@gatherer": "@ is written %40",
    "postgresql://me:hunter%gatherer@FOLDER/mail": "invalid percent-encoded token",
    "postgresql://me:hunter gatherer@FOLDER/mail": "",  # Only a recent libpq refuses this.
    "postgresql://me@FOLDER/mail?password=hunter&gatherer": "missing key/value separator",
    "postgresql://me@FOLDER/mail?password=hunter&gatherer=1": "invalid URI query parameter",
    "postgresql://me:hunter-gatherer@FOLDER/mail?schema=a-b": "schema must be",
    "host=FOLDER password=hunter-gatherer": 'must be "files", "sqlite" or a "postgresql://" URL',
}


@pytest.fixture
def in_nowhere(tmp_path):
    pytest.importorskip("psycopg")
    return lambda url: url.replace("FOLDER", str(tmp_path.parent).replace("/", "%2F"))


def assert_hidden(*texts):
    assert [text for text in texts if any(piece in text for piece in PIECES)] == []


@pytest.mark.parametrize(("url", "cause"), URLS.items(), ids=range(len(URLS)))
def test_an_error_names_its_cause_and_no_part_of_the_password(in_nowhere, folder, url, cause):
    def attempt():
        store = open_store(in_nowhere(url), folder)
        if cause in MAY_CONNECT:  # Misread, the others would name some other host.
            store.now()

    with pytest.raises(MailwrightError) as failure:
        attempt()
    assert cause in str(failure.value)
    assert "\n" not in str(failure.value)
    assert_hidden(*traceback.format_exception(failure.value))


@pytest.mark.parametrize("url", URLS, ids=range(len(URLS)))
def test_the_masks_of_status_and_of_reports(in_nowhere, url):
    from mailwright._stores.registry import without_password
    from mailwright_conformance import backends

    if "://" in url:
        assert_hidden(without_password(in_nowhere(url)))
        assert_hidden(backends.resolve(in_nowhere(url)).label)


@pytest.fixture(scope="module")
def url(postgres_server):
    import psycopg

    with psycopg.connect(postgres_server.url, autocommit=True) as admin:
        admin.execute("CREATE ROLE guarded SUPERUSER LOGIN PASSWORD 'hunter@gatherer'")
    yield postgres_server.url_for("guarded:hunter%40gatherer")
    with psycopg.connect(postgres_server.url, autocommit=True) as admin:
        admin.execute("DROP OWNED BY guarded CASCADE; DROP ROLE guarded")


def test_status_with_a_right_and_a_wrong_password(url, configure, mailwright):
    configure(f"{url}&schema=guarded")
    right = mailwright("status", "--json")
    assert right.returncode == 0
    configure(url.replace("%40", "-"))
    wrong = mailwright("status")
    assert wrong.returncode != 0
    assert "password authentication failed" in wrong.stderr
    assert_hidden(right.stdout, right.stderr, wrong.stdout, wrong.stderr)


def test_check_cannot_judge_with_a_wrong_password(url, mailwright):
    done = mailwright("check", "--backend", url.replace("%40", "-"))
    assert done.returncode == 2
    assert "password authentication failed" in done.stdout + done.stderr
    assert_hidden(done.stdout, done.stderr)


def test_reports(url, mailwright, tmp_path):
    files = ["--json=r.json", "--junit=r.xml", "--html=r.html", "--traffic-log=r.log"]
    done = mailwright("check", "--backend", url, "--check=mail-comes-in-order", *files)
    assert done.returncode == 0
    written = [path.read_text() for path in tmp_path.glob("r.*")]
    assert len(written) == len(files)
    assert_hidden(done.stdout, done.stderr, *written)


def test_the_double_claim_is_caught_and_saved_without_the_password(url, mailwright, tmp_path):
    backend = ["--backend=planted:postgres-update-where-select", f"--option=url={url}"]
    done = mailwright("race", "crowd", *backend, "--save=replay.json", "--html=race.html")
    assert done.returncode == 1
    assert "delivery.once" in done.stdout
    written = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(written) == 2
    assert_hidden(done.stdout, done.stderr, *written)


def test_without_psycopg_the_error_names_the_extra(monkeypatch, folder):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigError, match="install mailwright's `postgres` extra"):
        open_store(f"postgresql:///mail?host={folder}", folder)

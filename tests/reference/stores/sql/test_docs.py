import re
import tomllib

from mailwright import open_store
from project import DOCS

PAGE = (DOCS / "mailbox/stores.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", PAGE)


def test_the_settings_are_accepted(initdb, folder):
    """Opening a store connects to nothing."""
    _, remote = (open_store(tomllib.loads(b)["messages"]["store"], folder) for b in blocks("toml"))
    assert remote._address.schema == "mail"


def test_the_query_and_the_list_of_tables(store_kind, mailbox, sql):
    mailbox.send("chat", "hello", sender="nightly")
    assert sql(blocks("sql")[-1]) == [("chat", 1)]
    listed = re.findall(r"(?m)^\| `(\w+)` \|", PAGE.partition("## The tables")[2])
    if store_kind == "sqlite":
        tables = [("format",), *sql("SELECT name FROM sqlite_master WHERE type = 'table'")]
    else:
        ours = sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        tables = [("commits",), *ours]
    assert sorted(listed) == sorted(name for (name,) in tables)

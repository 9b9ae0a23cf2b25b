"""Which sessions can see each other."""

from mailwright_conformance.checks.sessions.driver import SessionsDriver, check
from mailwright_conformance.limits import DORMANT_MS, MENTIONS, MINUTE_MS
from mailwright_sim.protocol import Ask, Connect, Delete, ListSessions, Mention, ReadSession, Rename


def _expect_unreachable(s: SessionsDriver, caller: str, target: str) -> None:
    s.send_refused(caller, target, "unreachable")
    if s.world.offers("read_session"):
        s.refused(s.caller(), ReadSession(caller, target), "unreachable")
    if s.world.offers("list_sessions"):
        peers = s.call(s.caller(), ListSessions(caller, all_workspaces=True)).result
        keys = [peer.key for peer in peers.sessions] if peers else []
        s.require(target not in keys, f"a list without {target}", keys)


@check("reach.switch")
def both_ends_must_be_connected(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("bob", connected=False)
    for _ in range(2):
        _expect_unreachable(s, "ann", "bob")
        _expect_unreachable(s, "bob", "ann")
        s.connect("bob")
        s.expect_no_turn("bob")
        s.relay("ann", "bob")
        s.relay("bob", "ann")
        s.connect("bob", on=False)


@check("reach.switch")
def internal_session_is_never_reachable(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("cron", kind="internal", connected=False)
    s.call(s.caller(), Connect("cron"))
    _expect_unreachable(s, "ann", "cron")
    s.turn("ann", "ask @session[cron]")
    _expect_unreachable(s, "ann", "cron")
    s.send_refused("cron", "ann", "unreachable")


@check("reach.switch")
def only_an_exact_key_reaches(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("bob", name="robert")
    for key in ["nobody", "bo", "bob2", "robert", "../bob"]:
        _expect_unreachable(s, "ann", key)
    s.send_refused("nobody", "bob", "unreachable")
    s.expect_no_turn("bob")


@check("reach.switch")
def session_cannot_write_to_itself(s: SessionsDriver) -> None:
    s.send_refused(s.add("ann"), "ann", "unreachable")


@check("reach.switch", optional=True)
def deleted_session_is_unreachable(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.do(Delete("bob"))
    _expect_unreachable(s, "ann", "bob")


@check("reach.switch")
def unconnected_terminal_looks_unknown(s: SessionsDriver) -> None:
    _expect_unreachable(s, s.add("ann"), s.add("tui", kind="terminal", connected=False))


@check("reach.list")
def list_is_of_this_workspace(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.add("far", workspace="other")
    s.add("shy", connected=False)
    s.expect("sessions listed", sorted(s.listed("ann")), ["bob"])
    s.expect("sessions listed", sorted(s.listed("bob")), ["ann"])
    s.expect("sessions listed", sorted(s.listed("far")), [])
    s.expect("sessions listed", sorted(s.listed("ann", everywhere=True)), ["bob", "far"])
    s.relay("ann", "far")


@check("reach.list")
def list_shows_each_state(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.expect("states", s.listed("ann"), {"bob": "idle"})
    s.begin("bob")
    s.expect("states", s.listed("ann"), {"bob": "running"})
    if s.world.offers("ask"):
        s.host(Ask("bob"))
        s.expect("states", s.listed("ann"), {"bob": "asking"})
        s.human_input("bob")
        s.expect("states", s.listed("ann"), {"bob": "running"})
    s.settle("bob")
    s.expect("states", s.listed("ann"), {"bob": "idle"})


@check("roster.exact", optional=True)
def zombie_hosts_no_running_session(s: SessionsDriver) -> None:
    s.add("ann")
    s.add_busy("bob", host="doomed")
    s.kill("doomed", reap=False)
    idle = {"bob": "idle"}
    s.expect("states", dict(s.world.once_death_shows(lambda: s.listed("ann"), idle.__eq__)), idle)


@check("reach.terminal")
def terminal_is_read_and_not_written(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("tui", kind="terminal")
    s.turn("tui", "hello", answer="visiblework")
    summary = s.read("ann", "tui").summary
    s.require("visiblework" in summary, "a summary with the last answer", summary)
    s.send_refused("ann", "tui", "terminal")
    s.expect_arrivals(s.begin("tui"), [])
    s.send_refused("ann", "tui", "terminal")


def _statuses(s: SessionsDriver, prompt: str) -> list[str]:
    return [mention.status for mention in s.turn("ann", prompt).mentions]


@check("reach.mention")
def mention_connects_and_sends_nothing(s: SessionsDriver) -> None:
    s.add("ann", connected=False)
    s.add("bob", name="Login rework", agent="coder", connected=False)
    s.add_busy("cyd", connected=False)
    turn = s.turn("ann", "See @session[Login rework], then (@session[cyd]).")
    facts = [
        Mention("Login rework", "found", "bob", "coder", running=False),
        Mention("cyd", "found", "cyd", "bot", running=True),
    ]
    s.expect("mentions", turn.mentions, facts)
    s.expect_no_turn("bob")
    s.relay("ann", "bob")
    s.relay("bob", "ann")
    s.send("ann", "cyd")


@check("reach.mention")
def only_three_mentions_expand(s: SessionsDriver) -> None:
    s.add("ann")
    keys = [s.add(f"peer{n}", connected=False) for n in range(MENTIONS + 1)]
    turn = s.turn("ann", " ".join(f"@session[{key}]" for key in keys))
    s.expect("sessions found", [mention.key for mention in turn.mentions], [*keys[:MENTIONS]])
    s.send("ann", keys[MENTIONS - 1])
    s.send_refused("ann", keys[MENTIONS], "unreachable")


@check("reach.mention")
def mention_never_picks_the_nearest(s: SessionsDriver) -> None:
    s.add("ann", connected=False)
    s.add("cyd")
    keys = [
        s.add(f"peer{n}", name=name, connected=False)
        for n, name in enumerate(["Login rework", "Twin", "Twin"])
    ]
    for name in ["Login", "login rework", "Login reworks", "peer0"]:
        s.expect("mentions", _statuses(s, f"@session[{name}]"), ["unknown"])
    s.expect("mentions", _statuses(s, "@session[Twin]"), ["ambiguous"])
    for key in ["ann", *keys]:
        s.send_refused("cyd", key, "unreachable")


@check("reach.mention", optional=True)
def mention_follows_rename_and_delete(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("bob", name="Old")
    s.expect("mentions", _statuses(s, "@session[Old]"), ["found"])
    s.do(Rename("bob", "New"))
    s.expect("mentions", _statuses(s, "@session[Old] @session[New]"), ["unknown", "found"])
    s.do(Delete("bob"))
    s.expect("mentions", _statuses(s, "@session[New]"), ["unknown"])


@check("reach.mention")
def mention_finds_a_terminal_and_no_internal_session(s: SessionsDriver) -> None:
    s.add("ann")
    s.add("tui", kind="terminal", connected=False)
    s.add("cron", kind="internal", connected=False)
    s.expect("mentions", _statuses(s, "@session[tui] @session[cron]"), ["found", "unknown"])


@check("reach.mention")
def mention_by_a_peer_does_nothing(s: SessionsDriver) -> None:
    s.add_all("ann", "bob")
    s.add("shy", connected=False)
    s.send("ann", "bob", "talk to @session[shy]")
    s.expect("mentions", s.wake("bob").mentions, [])
    s.send_refused("bob", "shy", "unreachable")


def _expect_tools(s: SessionsDriver, key: str, *, offered: bool) -> None:
    s.expect(f"tools offered to {key}", s.turn(key).tools, offered)


@check("reach.dormant")
def tools_go_after_an_hour(s: SessionsDriver) -> None:
    s.stop_clock()
    _expect_tools(s, s.add("shy", connected=False), offered=False)
    s.add("ann")
    s.advance(DORMANT_MS - 1)
    s.expect("tools offered", s.turn("ann", "a prompt is no traffic").tools, True)
    s.advance(1)
    _expect_tools(s, "ann", offered=False)


@check("reach.dormant")
def traffic_keeps_both_ends_awake(s: SessionsDriver) -> None:
    s.stop_clock()
    s.add_all("ann", "bob")
    s.advance(DORMANT_MS - MINUTE_MS)
    s.relay("ann", "bob")
    for wait_ms, offered in [(DORMANT_MS - 1, True), (1, False)]:
        s.advance(wait_ms)
        _expect_tools(s, "ann", offered=offered)
        _expect_tools(s, "bob", offered=offered)


@check("reach.dormant", each={way: way for way in ["message", "mention", "switch"]})
def dormant_session_gets_its_tools_back(s: SessionsDriver, way: str) -> None:
    s.add_all("ann", "bob")
    s.advance(2 * DORMANT_MS)
    _expect_tools(s, "bob", offered=False)
    if way == "message":
        s.send("ann", "bob")
        s.expect("tools offered", s.wake("bob").tools, True)
        s.settle("bob")
    elif way == "mention":
        s.expect("tools offered", s.turn("ann", "ask @session[bob]").tools, True)
    else:
        s.connect("bob", on=False)
        s.connect("bob")
    _expect_tools(s, "bob", offered=True)

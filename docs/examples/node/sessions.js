// The `sessions` profile. Each public method is an operation of the protocol, and is one update of
// the one document that holds all sessions and their ledger.
"use strict";

const { Exchange } = require("./exchange");
const { Refused, checkText } = require("./refusals");
const { summaryText } = require("./wording");

const MAX_MESSAGE_BYTES = 8192;
const MAX_MENTIONS = 3;
const WAIT_MS = 300_000;

const isRunning = (session) => session.state !== "idle";
const reading = (session) => ({
  summary: summaryText(session.answers),
  running: isRunning(session),
});

function resolveMention(exchange, from, name) {
  const matches = exchange.saved.sessions.filter(
    (session) => session.name === name && session.kind !== "internal",
  );
  if (matches.length !== 1) return { name, status: matches.length ? "ambiguous" : "unknown" };
  const [found] = matches;
  exchange.connect(from);
  exchange.connect(found);
  from.mentioned.push(found.key);
  return { name, status: "found", key: found.key, agent: found.agent, running: isRunning(found) };
}

function recordingRefusals(exchange, message, attempt) {
  try {
    checkText(message.body, MAX_MESSAGE_BYTES);
    return attempt();
  } catch (error) {
    if (error instanceof Refused) exchange.ledger.recordRefusal(message, error.code);
    throw error;
  }
}

class Sessions {
  #store;

  constructor(store) {
    this.#store = store;
  }

  // The host's calls

  register(request) {
    const { name, agent, workspace, kind, mid_turn_input } = request;
    this.#update(request, (exchange, existing) => {
      const session = existing ?? exchange.create(request.session);
      Object.assign(session, { name, agent, workspace, kind, mid_turn_input });
      exchange.rehost(session, this.#store.visitor);
    });
  }

  rename(request) {
    this.#update(request, (_, session) => (session.name = request.name));
  }

  delete(request) {
    this.#update(request, (exchange, session) => exchange.remove(session));
  }

  connect(request) {
    this.#update(request, (exchange, session) =>
      request.on ? exchange.connect(session) : exchange.disconnect(session),
    );
  }

  begin_turn(request) {
    return this.#update(request, (exchange, session) => {
      exchange.startTurn(session);
      const arrivals = exchange.openTurn(session);
      if (request.prompt !== null) exchange.humanInput(session);
      const mentions = [...(request.prompt ?? "").matchAll(/@session\[([^\]]+)\]/g)]
        .slice(0, MAX_MENTIONS)
        .map(([, name]) => resolveMention(exchange, session, name));
      return { ...arrivals, mentions, tools: exchange.offersTools(session) };
    });
  }

  wake(request) {
    return this.#update(request, (exchange, session) => {
      if (!isRunning(session)) exchange.startTurnForMail(session);
      if (!session.awaitsWake) return { started: false };
      return { ...exchange.openTurn(session), tools: exchange.offersTools(session) };
    });
  }

  step(request) {
    return this.#update(request, (exchange, session) => exchange.deliver(session, "mid-turn"));
  }

  ask(request) {
    this.#update(request, (_, session) => (session.state = "asking"));
  }

  human_input(request) {
    this.#update(request, (exchange, session) => exchange.humanInput(session));
  }

  settle(request) {
    this.#update(request, (exchange, session) => exchange.endTurn(session, request.answer));
  }

  finish(request) {
    this.#update(request, (exchange, session) => {
      const starter = exchange.find(session.starter);
      if (starter) {
        const message = exchange.compose(session, starter.key, request.answer);
        exchange.accept(session, starter, { ...message, final: true, failed: request.failed });
      }
      exchange.endTurn(session, request.answer);
    });
  }

  // The agent's verbs

  list_sessions(request) {
    return this.#update(request, (exchange) => {
      const { workspace } = exchange.reach(request.session);
      const sessions = exchange
        .visible()
        .filter((session) => request.all_workspaces || session.workspace === workspace);
      return { sessions: sessions.map(({ key, name, state }) => ({ key, name, state })) };
    });
  }

  read_session(request) {
    return this.#update(request, (exchange) => {
      exchange.reach(request.session);
      const target = exchange.reach(request.target);
      if (!request.wait || !isRunning(target)) return reading(target);
      // The name of a wait says all that there is to know about it, so nothing is stored.
      return { waiting: JSON.stringify([target.key, target.turnsEnded, request.now + WAIT_MS]) };
    });
  }

  poll_read(request) {
    const [key, turnsEnded, deadline] = JSON.parse(request.waiting);
    return this.#update(request, (exchange) => {
      exchange.reach(request.session);
      const target = exchange.reach(key);
      const over = target.turnsEnded > turnsEnded || request.now >= deadline;
      return over ? reading(target) : { waiting: request.waiting };
    });
  }

  send_message(request) {
    return this.#update(request, (exchange, session) => {
      const stranger = { key: request.session, depth: 0, mentioned: [] };
      const message = exchange.compose(session ?? stranger, request.target, request.text);
      return recordingRefusals(exchange, message, () => {
        const [from, to] = [exchange.reach(request.session), exchange.reach(request.target)];
        if (from === to) throw new Refused("unreachable", "a session cannot write to itself");
        if (to.kind === "terminal") throw new Refused("terminal", "a terminal can only be read");
        exchange.guards.admit(from, to, message);
        return exchange.accept(from, to, message);
      });
    });
  }

  start_session(request) {
    return this.#update(request, (exchange, starter) => {
      const key = exchange.newId("started");
      const task = exchange.compose(starter, key, request.task);
      return recordingRefusals(exchange, task, () => {
        exchange.guards.admit(starter, { key }, task);
        const session = Object.assign(exchange.create(key), {
          name: key,
          agent: request.agent,
          workspace: starter.workspace,
          starter: starter.key,
        });
        exchange.connect(starter);
        exchange.connect(session);
        exchange.accept(starter, session, task, "started");
        return { key };
      });
    });
  }

  // What a person sees

  cut_off_pairs(request) {
    return this.#update(request, (exchange) => ({ pairs: exchange.saved.guards.cutOff }));
  }

  reset_pair(request) {
    this.#update(request, (exchange, session) => {
      exchange.humanInput(session);
      exchange.humanInput(exchange.find(request.target));
    });
  }

  ledger(request) {
    return this.#update(request, (exchange) => ({ records: exchange.saved.ledger.records }));
  }

  // A refusal is thrown only after the save, because it leaves a record and may cut a pair off.
  #update({ session, now }, change) {
    const outcome = this.#store.update("sessions", Exchange.empty(), (saved) => {
      const exchange = new Exchange(saved, now, (host) => this.#store.isPresent(host));
      try {
        return change(exchange, exchange.find(session));
      } catch (error) {
        if (error instanceof Refused) return error;
        throw error;
      }
    });
    if (outcome instanceof Refused) throw outcome;
    return outcome;
  }
}

module.exports = { Sessions };

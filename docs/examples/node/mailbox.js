// The `mailbox` profile. Each public method is an operation of the protocol.
// A recipient's mail is one document, oldest first. A claim is final.
"use strict";

const { Refused, checkName, checkText } = require("./refusals");
const { mailText } = require("./wording");

const DEFAULT_LIMITS = { pending_cap: 50, max_body_bytes: 65536, keep: 100 };
const UNKNOWN_TAINT = { private: true, untrusted: true };
const DAMAGED_TAINTS = {
  "no-taint": undefined,
  "half-taint": { private: false },
  "mistyped-taint": { private: 0, untrusted: 0 },
};

const emptyBox = () => ({ sent: 0, messages: [] });
const pendingIn = (box) => box.messages.filter((message) => message.status === "pending");

function documentOf(recipient) {
  checkName(recipient);
  return `mail.${recipient}`;
}

function addTaint(run, taint) {
  run.taint.private ||= taint.private;
  run.taint.untrusted ||= taint.untrusted;
}

function deliveryOf({ id, sender, body, reply_to, taint: stored }) {
  const known = typeof stored?.private === "boolean" && typeof stored?.untrusted === "boolean";
  const taint = known ? stored : UNKNOWN_TAINT;
  const wrapped = taint.untrusted;
  const text = mailText(sender, body, wrapped);
  return { id, sender, body, reply_to, taint, origin: "peer", wrapped, text };
}

class Mailbox {
  #store;
  #limits;
  #on = false;
  #runs = new Map();

  constructor(store, limits) {
    this.#store = store;
    this.#limits = { ...DEFAULT_LIMITS, ...limits };
  }

  switch({ on }) {
    this.#on = on;
  }

  send({ sender, to, body, reply_to, run: name }) {
    this.#checkOn();
    let taint = UNKNOWN_TAINT;
    if (name !== null) {
      const run = this.#runs.get(name);
      if (!run.tool) throw new Refused("off", "this run has no message_send tool");
      if (!run.identity) throw new Refused("no-identity", "this run has no session identity");
      if (run.planning) throw new Refused("planning", "a run cannot send while it plans");
      sender = run.producer;
      taint = run.taint;
    }
    checkName(sender);
    checkText(body, this.#limits.max_body_bytes);
    return this.#update(to, (box) => {
      const pending = pendingIn(box);
      const twin = pending.find(
        (other) => other.sender === sender && other.body === body && other.reply_to === reply_to,
      );
      if (twin) return { id: twin.id };
      if (pending.length >= this.#limits.pending_cap) throw new Refused("full", `${to} is full`);
      const id = `${to}-${++box.sent}`;
      box.messages.push({ id, sender, body, reply_to, taint, status: "pending" });
      return { id };
    });
  }

  claim({ recipient, run: name, stopping }) {
    this.#checkOn();
    const run = this.#runs.get(name);
    if (stopping || (run && !(run.receives && run.accepts))) return { messages: [] };
    const messages = this.#update(run?.producer ?? recipient, (box) => {
      const taken = pendingIn(box);
      for (const message of taken) message.status = "delivered";
      return taken.map(deliveryOf);
    });
    if (run) for (const message of messages) addTaint(run, message.taint);
    return { messages };
  }

  dismiss({ recipient, id }) {
    this.#checkOn();
    this.#editPending(recipient, id, (message) => (message.status = "dismissed"));
  }

  list_mail({ recipient }) {
    this.#checkOn();
    const { messages } = this.#read(recipient);
    return { messages: messages.map(({ id, body, status }) => ({ id, body, status })) };
  }

  // The other kinds of damage belong to `store.poison`, which this backend does not claim.
  tamper({ recipient, id, damage }) {
    if (!(damage in DAMAGED_TAINTS)) throw new Error(`cannot do the damage ${damage}`);
    this.#editPending(recipient, id, (message) => (message.taint = DAMAGED_TAINTS[damage]));
  }

  start_run({ run: name, producer, scheduled, inbound, identity, messages, allowlist }) {
    checkName(producer);
    const policy = inbound ?? (scheduled ? "accept" : "hold");
    const run = {
      producer,
      identity,
      tool: this.#on && messages && (allowlist?.includes("message_send") ?? true),
      receives: messages && identity,
      accepts: policy === "accept",
      planning: false,
      taint: { private: false, untrusted: false },
    };
    this.#runs.set(name, run);
    const entry = { run: name, producer, visitor: this.#store.visitor };
    this.#store.update("roster", { runs: [] }, (roster) => roster.runs.push(entry));
    const holds = this.#on && run.receives && !run.accepts;
    return {
      tool: run.tool,
      waiting: holds ? pendingIn(this.#read(producer)).length : 0,
      warnings: policy === "refuse" ? ["inbound is refuse: mail is held, not turned away"] : [],
    };
  }

  end_run({ run }) {
    this.#runs.delete(run);
    this.#store.update("roster", { runs: [] }, (roster) => {
      roster.runs = roster.runs.filter((entry) => entry.run !== run);
    });
  }

  roster() {
    const { runs } = this.#store.read("roster", { runs: [] });
    const live = runs.filter((entry) => this.#store.isPresent(entry.visitor));
    return { runs: live.map(({ run, producer }) => ({ run, producer })) };
  }

  plan({ run, planning }) {
    this.#runs.get(run).planning = planning;
  }

  mark_read({ run, ...flags }) {
    addTaint(this.#runs.get(run), flags);
  }

  run_taint({ run }) {
    return this.#runs.get(run).taint;
  }

  outward({ run, model_chosen }) {
    const { taint } = this.#runs.get(run);
    if (model_chosen && taint.private && taint.untrusted) {
      throw new Refused("interlock", "this conversation has read private and untrusted data");
    }
  }

  #checkOn() {
    if (!this.#on) throw new Refused("off", "messages are switched off");
  }

  #read(recipient) {
    return this.#store.read(documentOf(recipient), emptyBox());
  }

  #update(recipient, change) {
    return this.#store.update(documentOf(recipient), emptyBox(), (box) => {
      const result = change(box);
      const finished = box.messages.filter((message) => message.status !== "pending");
      const pruned = new Set(finished.reverse().slice(this.#limits.keep));
      box.messages = box.messages.filter((message) => !pruned.has(message));
      return result;
    });
  }

  #editPending(recipient, id, edit) {
    this.#update(recipient, (box) => {
      const message = pendingIn(box).find((pending) => pending.id === id);
      if (!message) throw new Refused("not-pending", "no such message is pending");
      edit(message);
    });
  }
}

module.exports = { Mailbox };

// What stops sessions from talking for ever: duplicates, hops, the rate and the breaker.
"use strict";

const { Refused } = require("./refusals");

const DUPLICATE_MS = 30_000;
const MAX_HOP = 24;
const BREAKER_MS = 300_000;
const BREAKER_MESSAGES = 12;
// A bucket is counted in milliseconds of refill, which keeps its arithmetic whole.
const TOKEN_MS = 2000;
const BUCKET_MS = 30 * TOKEN_MS;

class Guards {
  static empty = () => ({ recent: [], cutOff: [] });

  constructor(saved, now) {
    this.saved = saved;
    this.now = now;
    saved.recent = saved.recent.filter(({ at }) => now - at < BREAKER_MS);
  }

  // Refuses the message, or takes a token for it.
  admit(from, to, { body, hop }) {
    const pair = [from.key, to.key];
    if (this.saved.cutOff.some((keys) => keys.every((key) => pair.includes(key)))) {
      throw new Refused("cut-off", "this pair is cut off until a person steps in");
    }
    const between = this.saved.recent.filter(
      ({ sender, target }) => pair.includes(sender) && pair.includes(target),
    );
    const repeats = (sent) =>
      sent.sender === from.key && sent.body === body && this.now - sent.at < DUPLICATE_MS;
    if (between.some(repeats)) throw new Refused("duplicate", "you have just sent this");
    if (hop > MAX_HOP) throw new Refused("hops", "this chain of messages is at its limit");
    const level = this.#level(from.bucket);
    if (level < TOKEN_MS) throw new Refused("rate", "you are sending too fast");
    const attended = ({ humanAt }) => humanAt !== undefined && this.now - humanAt < BREAKER_MS;
    if (between.length >= BREAKER_MESSAGES && !attended(from) && !attended(to)) {
      this.saved.cutOff.push(pair);
      throw new Refused("cut-off", "this pair has talked too long without a person");
    }
    from.bucket = { level: level - TOKEN_MS, at: this.now };
    this.saved.recent.push({ sender: from.key, target: to.key, body, at: this.now });
  }

  reconnect(key) {
    this.saved.cutOff = this.saved.cutOff.filter((pair) => !pair.includes(key));
  }

  #level(bucket) {
    if (!bucket) return BUCKET_MS;
    return Math.min(BUCKET_MS, bucket.level + Math.max(0, this.now - bucket.at));
  }
}

module.exports = { Guards, MAX_HOP };

// A lock between processes that survives the death of its holder. Node.js has no flock.
//
// The lock is a directory with one entry, the name of its holder. rename() replaces a directory only
// if that is empty, so one contender wins. A dead holder's entry is removed by its name, so a
// contender that is slow to remove it cannot free a lock that someone else has taken since.
"use strict";

const fs = require("node:fs");
const { thisProcess, isAlive } = require("./processes");

const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

function acquire(lock) {
  const bid = `${lock}.${thisProcess}`;
  fs.mkdirSync(`${bid}/${thisProcess}`, { recursive: true });
  for (;;) {
    try {
      return fs.renameSync(bid, lock);
    } catch (error) {
      if (error.code !== "ENOTEMPTY" && error.code !== "EEXIST") throw error;
    }
    for (const holder of fs.readdirSync(lock)) {
      if (isAlive(holder)) sleep(1);
      else fs.rmSync(`${lock}/${holder}`, { recursive: true, force: true });
    }
  }
}

function withLock(lock, action) {
  acquire(lock);
  try {
    return action();
  } finally {
    fs.rmdirSync(`${lock}/${thisProcess}`);
  }
}

module.exports = { withLock };

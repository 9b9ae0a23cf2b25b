// Names for processes. A name includes the start time, so a reused pid gets a different one.
"use strict";

const fs = require("node:fs");

function nameOf(pid) {
  let stat;
  try {
    stat = fs.readFileSync(`/proc/${pid}/stat`, "utf8");
  } catch (error) {
    if (error.code === "ENOENT" || error.code === "ESRCH") return null;
    throw error;
  }
  // The command, in brackets, may hold spaces. After it come the state and, 19 on, the start time.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return ["Z", "X"].includes(fields[0]) ? null : `${pid}-${fields[19]}`;
}

const thisProcess = nameOf(process.pid);
const isAlive = (name) => nameOf(parseInt(name)) === name;

module.exports = { thisProcess, isAlive };

// A mailbox with a planted race: two receivers can both read a file before either removes it.
const fs = require("node:fs/promises");
const path = require("node:path");
const readline = require("node:readline");

let root, agent, sent;

const operations = {
  hello: () => ({
    protocol: 1,
    name: "node-read-then-remove",
    claims: ["delivery.once"],
    operations: ["open", "send", "claim"],
    limits: { pending_cap: "absent", max_body_bytes: "absent", keep: "absent" },
  }),

  open({ folder, seed }) {
    [root, agent, sent] = [folder, seed, 0];
    return {};
  },

  async send({ now, sender, to, body, reply_to }) {
    const id = `${now}-${agent}-${++sent}`;
    const draft = path.join(root, `${id}.tmp`);
    await fs.mkdir(path.join(root, to), { recursive: true });
    await fs.writeFile(draft, JSON.stringify({ id, sender, body, reply_to }));
    await fs.rename(draft, path.join(root, to, `${id}.json`));
    return { id };
  },

  async claim({ recipient }) {
    const inbox = path.join(root, recipient);
    const messages = [];
    for (const name of (await unlessMissing(fs.readdir(inbox))) ?? []) {
      const text = await unlessMissing(fs.readFile(path.join(inbox, name)));
      await unlessMissing(fs.unlink(path.join(inbox, name)));
      if (text) messages.push(JSON.parse(text));
    }
    return { messages };
  },
};

function unlessMissing(promise) {
  return promise.catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
}

async function serve() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    const reply = { seq: request.seq };
    try {
      reply.ok = await operations[request.op](request);
    } catch (error) {
      reply.error = String(error);
    }
    console.log(JSON.stringify(reply));
  }
}

serve();

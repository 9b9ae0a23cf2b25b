// JSON documents in a folder. Each is replaced whole by a rename, so a reader needs no lock and a
// writer that is killed changes nothing. Nothing is synced: a power cut can lose mail.
"use strict";

const fs = require("node:fs");
const { withLock } = require("./lock");
const { thisProcess, isAlive } = require("./processes");

let storesOpened = 0;

class Store {
  constructor(folder) {
    this.folder = folder;
    // Stands for this process in the documents, until it closes the store or dies.
    this.visitor = `${thisProcess}.${++storesOpened}`;
    fs.writeFileSync(`${folder}/visitor.${this.visitor}`, "");
  }

  close() {
    fs.rmSync(`${this.folder}/visitor.${this.visitor}`, { force: true });
  }

  isPresent(visitor) {
    return fs.existsSync(`${this.folder}/visitor.${visitor}`) && isAlive(visitor.split(".")[0]);
  }

  read(name, empty) {
    try {
      return JSON.parse(fs.readFileSync(`${this.folder}/${name}.json`, "utf8"));
    } catch (error) {
      if (error.code === "ENOENT") return empty;
      throw error;
    }
  }

  // Lets `change` edit the document, under its lock. If `change` throws, nothing is saved.
  update(name, empty, change) {
    const path = `${this.folder}/${name}`;
    return withLock(`${path}.lock`, () => {
      const document = this.read(name, empty);
      const result = change(document);
      fs.writeFileSync(`${path}.new`, JSON.stringify(document));
      fs.renameSync(`${path}.new`, `${path}.json`);
      return result;
    });
  }
}

module.exports = { Store };

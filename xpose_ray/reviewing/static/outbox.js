// One post's unsaved changes. They stay in the browser's storage until the server has them or the reviewer discards them.

import { ask } from "./requests.js";
import { reviewerName } from "./reviewer.js";
import { storageKey } from "./storage.js";
import { recordChange, recordReturn } from "./undo_steps.js";

export const MAX_NOTE_CHARS = Number(document.body.dataset.maxNoteChars);
// A page that holds an outbox writes it more often than this, unless the page has crashed.
const ABANDONED_AFTER_MS = 10_000;
const PREFIX = storageKey("outbox ");

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export const postOf = (address) => new URL(address).searchParams.get("id");

export class Conflict extends Error {
  constructor(saved) {
    super("The review was changed elsewhere.");
    this.saved = saved;
  }
}

export class Outbox {
  id = newId();
  // The post's page, its title, and the post's content and review as the reviewer saw them.
  address;
  title;
  content_id = null;
  shown = null;
  // The model and verdict that the page showed.
  beside = {};
  changes = [];
  // A note that is still being written.
  typed = null;
  // When a page last held it; 0 once any page may take it.
  heldAt = Date.now();
  needsReviewer = false;

  constructor(fields) {
    Object.assign(this, fields);
  }

  static leftBehind() {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    const outboxes = keys.map((key) => new Outbox(JSON.parse(localStorage.getItem(key))));
    return outboxes.filter((outbox) => outbox.address && Date.now() - outbox.heldAt > ABANDONED_AFTER_MS);
  }

  get isEmpty() {
    return !this.changes.length && this.typed === null;
  }

  // All that the reviewer has asked for, as one change.
  get wanted() {
    return Object.assign({}, ...this.changes.map((change) => change.fields), this.typed !== null && { note: this.typed });
  }

  add(fields, undoes = null) {
    this.changes.push({ save_id: newId(), reviewer: reviewerName(), fields, undoes });
    this.keep();
  }

  // A note that is too long stays as it was typed.
  finishNote() {
    if (this.typed === null || [...this.typed].length > MAX_NOTE_CHARS) return;
    const note = this.typed;
    this.typed = null;
    this.add({ note });
  }

  // Returns false if the browser has no room for it.
  keep() {
    const key = PREFIX + this.id;
    if (this.heldAt) this.heldAt = Date.now();
    // One that was left behind may have been taken over or discarded since it was read.
    else if (localStorage.getItem(key) === null) return true;
    try {
      if (this.isEmpty) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify(this));
      return true;
    } catch {
      return false;
    }
  }

  release() {
    this.keep();
    this.heldAt = 0;
    this.keep();
  }

  // The copy has a new id, so that a page which only seemed to have crashed cannot write over it.
  takeOver() {
    const copy = new Outbox({ ...this, id: newId(), heldAt: Date.now(), needsReviewer: false });
    this.discard();
    copy.keep();
    return copy;
  }

  discard() {
    Object.assign(this, { changes: [], typed: null });
    this.keep();
  }

  // Sends the changes in order, and calls back with each reply that changes `shown`.
  async send(onReply = () => {}) {
    while (this.changes.length) {
      const change = this.changes[0];
      const reply = await this.#post(change);
      if (reply.isConflict) {
        if (change.undoes || this.#wouldReplace(reply.review)) throw new Conflict(reply.review);
      } else {
        if (change.undoes) recordReturn(change.undoes.replaced, reply.review.version);
        else recordChange(this, this.shown, reply.review);
        this.changes.shift();
      }
      this.shown = reply.review;
      this.keep();
      onReply(reply, change);
    }
  }

  #post({ save_id, reviewer = "", fields, undoes }) {
    const { version } = undoes ?? this.shown;
    const body = new URLSearchParams({ ...this.beside, reviewer, ...fields, content_id: this.content_id, version, save_id });
    return ask(`/review${new URL(this.address).search}`, { method: "POST", headers: { Accept: "application/json" }, body });
  }

  // A verdict and someone else's note can stand together. Two verdicts or two notes cannot.
  #wouldReplace(saved) {
    const { wanted, shown } = this;
    const differs = (name) => saved[name] !== shown[name] && saved[name] !== wanted[name].trim();
    return ["verdict", "note"].some((name) => name in wanted && differs(name));
  }
}

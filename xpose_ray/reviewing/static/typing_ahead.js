// Text for a page that has not opened yet. It is typed in a real field, so that pasting and input methods work.

import { Outbox, postOf } from "./outbox.js";

const field = Object.assign(document.createElement("textarea"), {
  id: "typed-ahead",
  rows: 1,
  dir: "auto",
  placeholder: "Go on typing while the page opens",
});
let current = null;
let isComposing = false;

export class TypedAhead {
  #outbox;

  // `key` is the one that opens the field which the text is meant for.
  constructor(key, address) {
    this.key = key;
    this.#outbox = new Outbox({ address, title: `A note for ${postOf(address) ?? "a page that did not open"}` });
    current = this;
    field.value = "";
    field.ariaMultiLine = key === "n";
    document.body.append(field);
    field.focus();
  }

  read() {
    this.#outbox.typed = field.value || null;
    if (this.key === "n") this.#outbox.keep();
  }

  // Moving the focus would cut an input method's word short.
  get isComposing() {
    return current === this && isComposing;
  }

  handOver(target) {
    const text = this.#outbox.typed;
    const isFinished = current !== this;
    if (!isFinished) target.focus();
    if (text) {
      target.value = this.key === "n" && target.value ? `${target.value}\n${text}` : text;
      const inputType = text.includes("\n") ? "insertLineBreak" : "insertText";
      target.dispatchEvent(new InputEvent("input", { inputType, bubbles: true }));
    }
    target.setSelectionRange(target.value.length, target.value.length);
    this.#outbox.discard();
    // The focus stays where it is, since the reviewer may already be typing for a later page.
    if (isFinished) target.dispatchEvent(new Event("blur"));
  }

  // The page did not open, so the note is listed as unsaved once it is finished.
  strand() {
    this.isStranded = true;
    if (this.key === "n" && current !== this) this.#outbox.release();
  }
}

addEventListener("pagehide", () => {
  const unfinished = current;
  current = null;
  unfinished?.strand();
});
field.addEventListener("input", () => current?.read());
field.addEventListener("compositionstart", () => (isComposing = true));
field.addEventListener("compositionend", () => (isComposing = false));
field.addEventListener("blur", () => {
  // The field keeps its place when only the window loses the focus.
  if (document.activeElement === field) return;
  const finished = current;
  current = null;
  field.remove();
  if (finished?.isStranded) finished.strand();
});

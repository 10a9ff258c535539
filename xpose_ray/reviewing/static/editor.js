// The review form of the post that is shown.

import { resolution, showConflict } from "./conflict.js";
import { clearError, say } from "./message.js";
import { Conflict, MAX_NOTE_CHARS, Outbox, postOf } from "./outbox.js";
import { reviewerName, setUpName } from "./reviewer.js";

// What this tab last showed of each post.
const lastShown = new Map();

export class Editor {
  #form;
  #note;
  #panel;
  #page;
  #outbox;
  // The note box's text when it last held nothing new.
  #entered;
  #saved;
  // The last verdict that this page gave.
  #given = null;
  #sending = null;
  #isInConflict = false;
  #hasHeldBack = false;
  #isClosed = false;

  constructor(form) {
    const { content_id, model, model_verdict, note } = form.elements;
    this.#form = form;
    this.#note = note;
    this.#panel = form.querySelector("#conflict");
    this.#entered = note.defaultValue;
    this.#saved = JSON.parse(form.dataset.review);
    this.#page = {
      address: `${location.origin}/post${new URL(form.action).search}`,
      title: document.title.replace(/ · xpose review$/, ""),
      content_id: content_id.value,
      beside: { model: model.value, model_verdict: model_verdict.value },
    };
    this.#outbox = new Outbox({ ...this.#page, shown: this.#saved });
    this.post = postOf(this.#page.address);
    this.wasSeen = lastShown.get(this.post) === this.#appearance;
    lastShown.set(this.post, this.#appearance);
    this.#listen();
    this.#readNote();
  }

  get #appearance() {
    return JSON.stringify([this.#page.content_id, this.#page.beside, this.#saved.version]);
  }

  get hasUnsaved() {
    return !this.#outbox.isEmpty;
  }

  #listen() {
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#outbox.finishNote();
      this.#outbox.add({ verdict: event.submitter.value, ...this.#page.beside });
      this.#hasHeldBack = false;
      // Now that the post is in view, a verdict confirms what was typed before it was.
      if (this.#outbox.content_id === null) this.#resolve("both");
      else this.save();
    });
    this.#note.addEventListener("input", ({ inputType }) => {
      this.#readNote();
      // Enter saves, and stays in the note: whatever is typed next must not be taken for commands.
      if (inputType === "insertLineBreak") this.save();
    });
    setUpName(this.#form.querySelector("#reviewer"), () => this.#sign());
    this.#note.addEventListener("blur", () => this.save());
    this.#panel.addEventListener("click", ({ target }) => target.matches("button") && this.#resolve(target.value));
  }

  // A name that is given just after a verdict is stored with it.
  #sign() {
    const { verdict, reviewer } = this.#saved;
    if (!verdict || verdict !== this.#given || reviewer || !reviewerName()) return;
    this.#outbox.add({ verdict });
    this.save();
  }

  // A verdict that was typed before the post was shown is neither given nor dropped: the reviewer is asked.
  propose(verdict) {
    this.#outbox.content_id = null;
    this.#isInConflict = true;
    this.#outbox.add({ verdict, ...this.#page.beside });
    this.#showConflict();
  }

  #readNote() {
    this.#outbox.typed = this.#note.value === this.#entered ? null : this.#note.value;
    this.#outbox.keep();
    this.#hasHeldBack = false;
    if (this.#isInConflict) this.#showConflict();
    if (!this.#refuseLongNote()) clearError();
  }

  #refuseLongNote() {
    const length = [...(this.#outbox.typed ?? "")].length;
    const [has, most] = [length, MAX_NOTE_CHARS].map((count) => count.toLocaleString("en"));
    if (length > MAX_NOTE_CHARS) say(`Not saved. The note has ${has} characters, and at most ${most} fit.`, true);
    return length > MAX_NOTE_CHARS;
  }

  // Resolves to whether everything is saved.
  async save() {
    if (this.#isClosed) return true;
    this.#outbox.finishNote();
    if (this.#outbox.typed === null) this.#entered = this.#note.value;
    if (this.#outbox.changes.length && !this.#isInConflict) say("Saving…");
    await this.#send();
    return !this.#refuseLongNote() && !this.hasUnsaved;
  }

  // Tries a failed save again, and shows other tabs that this one is alive.
  keepTrying() {
    this.#outbox.keep();
    if (!this.#isInConflict) this.#send();
  }

  #send() {
    if (this.#isInConflict) return this.#showConflict();
    if (!this.#outbox.changes.length) return;
    return (this.#sending ??= this.#outbox
      .send((reply, change) => this.#showReply(reply, change))
      .catch((error) => this.#showFailure(error))
      .finally(() => (this.#sending = null)));
  }

  #showReply({ review, isConflict, latest_model_verdict }, { fields, undoes }) {
    if (this.#isClosed) return;
    this.#showSaved(review);
    if (isConflict || this.#refuseLongNote()) return;
    const done = undoes ? "Undone" : "verdict" in fields ? "Saved" : "Note saved";
    if ("verdict" in fields) this.#given = undoes ? null : fields.verdict;
    if (latest_model_verdict !== this.#page.beside.model_verdict) {
      say(`${done}. The post has been checked again since this page opened. Reload to see the result.`, true);
    } else say(fields.verdict && !undoes && !review.reviewer ? "Saved, without a name. You can give yours below." : done);
  }

  #showFailure(error) {
    if (this.#isClosed) return;
    if (error instanceof Conflict) {
      this.#isInConflict = true;
      this.#showSaved(error.saved);
      say("");
      return this.#showConflict();
    }
    // A verdict that is no longer offered must not block the changes after it.
    if (error.status === 400 && !("note" in this.#outbox.changes[0].fields)) this.#outbox.changes.shift();
    say(`Not saved${this.hasUnsaved ? " yet" : ""}. ${error.message}`, true);
  }

  #showSaved(review) {
    this.#saved = review;
    lastShown.set(this.post, this.#appearance);
    const card = Object.assign(document.querySelector("#verdict"), { hidden: !review.verdict, className: `card verdict ${review.tone}` });
    card.querySelector(".large").textContent = review.verdict;
    for (const name of ["reviewer", "remark"]) card.querySelector(`.${name}`).textContent = review[name];
    for (const button of this.#form.querySelectorAll(".verdicts button:enabled")) {
      button.setAttribute("aria-pressed", button.value === review.verdict);
    }
    if (!("note" in this.#outbox.wanted) && this.#note.value.trim() !== review.note) this.#fillNote(review.note);
  }

  #fillNote(text) {
    this.#note.value = text;
    this.#entered = this.#note.value;
  }

  #showConflict() {
    const { content_id, changes, wanted } = this.#outbox;
    let heading = "This review was changed elsewhere, so yours is not saved yet.";
    if (changes[0]?.undoes) heading = "This review was changed elsewhere, so nothing is undone yet.";
    if (content_id !== this.#page.content_id) heading = "This post was replaced after you reviewed it.";
    if (content_id === null) heading = "You typed this before the post was shown, so it is not saved yet.";
    if (content_id === null && wanted.verdict) heading += " Press a verdict's key, or choose here.";
    showConflict(this.#panel, heading, this.#saved, wanted);
  }

  #resolve(choice) {
    const fields = resolution(choice, this.#saved, this.#outbox.wanted);
    this.#outbox.discard();
    this.#outbox = new Outbox({ ...this.#page, shown: this.#saved });
    this.#isInConflict = false;
    this.#panel.hidden = true;
    clearError();
    this.#fillNote(this.#saved.note);
    this.#note.value = fields.note ?? this.#saved.note;
    this.#readNote();
    const isTooLong = this.#refuseLongNote();
    // The verdict and the note go as one change, which one undo takes back.
    if (isTooLong) delete fields.note;
    else this.#outbox.typed = null;
    if ("verdict" in fields || "note" in fields) this.#outbox.add(fields);
    this.save();
  }

  // Carries on with changes to this post that another page could not save.
  resume(outbox) {
    this.#outbox = outbox.takeOver();
    const { content_id, typed, wanted } = this.#outbox;
    this.#isInConflict = content_id !== this.#page.content_id;
    this.#fillNote(this.#saved.note);
    this.#note.value = wanted.note ?? this.#saved.note;
    if (typed === null) this.#entered = this.#note.value;
    this.save();
  }

  async undo(step) {
    // The step may be from before the post was replaced.
    this.#outbox.content_id = step.content_id;
    this.#isInConflict = step.content_id !== this.#page.content_id;
    this.#outbox.add(step.fields, step);
    await this.save();
  }

  // A failed save holds the reviewer back once, so that it is seen. After that the browser keeps it.
  async mayLeave() {
    if (await this.save()) return true;
    const mayLeave = this.#hasHeldBack && this.#outbox.keep();
    this.#hasHeldBack = true;
    if (this.#isInConflict) say(mayLeave ? "" : "Not saved yet. Choose below, or go on again to decide later.", true);
    return mayLeave;
  }

  close() {
    this.#isClosed = true;
    this.#outbox.needsReviewer = this.#isInConflict;
    this.#outbox.release();
  }
}

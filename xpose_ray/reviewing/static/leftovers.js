// Changes that a page left unsaved. They are sent in the background, and listed until that works.

import { Conflict, Outbox, postOf } from "./outbox.js";

const section = document.querySelector("#unsaved");
const sending = new Set();
let listed = "";

// Only a page that the reviewer has just opened takes one over, so that nothing moves to a tab which nobody is watching.
export function resumeLeftover(editor) {
  const own = Outbox.leftBehind().find((outbox) => postOf(outbox.address) === editor.post);
  if (own && !editor.hasUnsaved) editor.resume(own);
}

export async function attendToLeftovers() {
  await Promise.all(Outbox.leftBehind().map(deliver));
  list();
}

async function deliver(outbox) {
  if (outbox.needsReviewer || outbox.content_id === null || sending.has(outbox.id)) return;
  sending.add(outbox.id);
  outbox.heldAt = 0;
  outbox.finishNote();
  try {
    await outbox.send();
  } catch (error) {
    outbox.needsReviewer = error instanceof Conflict || [400, 404, 409].includes(error.status);
    outbox.keep();
  } finally {
    sending.delete(outbox.id);
  }
}

function list() {
  const outboxes = Outbox.leftBehind();
  // Drawing the same list again would drop a selection that the reviewer is copying.
  const summary = JSON.stringify(outboxes.map(({ id, wanted }) => [id, wanted]));
  if (summary === listed) return;
  listed = summary;
  section.querySelector("ul").replaceChildren(...outboxes.map(item));
  section.hidden = !outboxes.length;
}

function item(outbox) {
  const entry = section.querySelector("template").content.cloneNode(true);
  const { verdict, note } = outbox.wanted;
  const { pathname, search } = new URL(outbox.address);
  entry.querySelector("a").setAttribute("href", pathname + search);
  entry.querySelector("a").textContent = outbox.title;
  entry.querySelector("p").textContent = [verdict, note].filter(Boolean).join(": ") || "Cleared";
  entry.querySelector("button").addEventListener("click", () => {
    outbox.discard();
    list();
  });
  return entry;
}

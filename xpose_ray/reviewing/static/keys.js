// Keys. Those that are pressed while a page opens are held for that page.

import { say } from "./message.js";
import { destination, editor, isMoving, undo } from "./navigation.js";
import { moveInQueue } from "./queue.js";
import { TypedAhead } from "./typing_ahead.js";

const KEYS_WITHOUT_A_CONTROL = {
  j: () => moveInQueue(1),
  k: () => moveInQueue(-1),
  x: () => document.activeElement.closest(".entry")?.querySelector("input").click(),
  u: undo,
};
const OPENS_A_FIELD = ["n", "/"];
const JUDGES = /^[ao1-9]$/;

const controlOf = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

const held = [];
let lastCommand = null;

function press(key) {
  const dialog = document.querySelector("dialog[open]");
  if (dialog) return key === "?" && dialog.close();
  const control = controlOf(key);
  // A button that was clicked earlier would keep its ring, and take the next Enter or Space.
  if (document.activeElement.matches("#review button")) document.activeElement.blur();
  if (!control) KEYS_WITHOUT_A_CONTROL[key]?.();
  else if (control.matches("input, textarea")) {
    control.focus();
    control.setSelectionRange(control.value.length, control.value.length);
  } else if (control.matches(":disabled, a:not([href])")) say(control.title);
  else control.click();
}

function playHeld() {
  while (held.length && !isMoving() && !held[0].isComposing) {
    const next = held.shift();
    if (next instanceof TypedAhead) {
      if (controlOf(next.key)) next.handOver(controlOf(next.key));
      else next.strand();
    } else if (JUDGES.test(next) && editor && !editor.wasSeen && controlOf(next)?.value) {
      editor.propose(controlOf(next).value);
    } else press(next);
  }
}

function dropHeld() {
  const dropped = held.splice(0);
  for (const next of dropped) next.strand?.();
  if (dropped.some((next) => JUDGES.test(next))) say("The next page did not open, so the verdict that you typed for it was not given.", true);
}

function onKeyInField(event) {
  // The key that opened the field is still down.
  if (event.repeat && event.code === lastCommand) return event.preventDefault();
  if (!event.repeat) lastCommand = null;
  // Enter leaves only a box of one line. In a note it starts a new line, and people type on.
  const isOneLine = event.target.matches("#reviewer, #filters [type=search], [aria-multiline=false]");
  if (event.key !== "Escape" && !(event.key === "Enter" && isOneLine)) return;
  event.preventDefault();
  event.target.blur();
}

function onKey(event) {
  // Safari ends a composition before it reports the Enter that ended it, and marks that key only with 229.
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.keyCode === 229) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) return onKeyInField(event);
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  // On an Arabic or Russian layout, a key counts by its place.
  const isLatin = /^[ -~]+$/.test(event.key);
  const key = (isLatin ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const isCommand = Object.hasOwn(KEYS_WITHOUT_A_CONTROL, key) || controlOf(key);
  if (!isCommand && !(isMoving() && (OPENS_A_FIELD.includes(key) || JUDGES.test(key)))) return;
  event.preventDefault();
  // A key that is held down may move, and must not judge or undo.
  if (event.repeat && (isMoving() || !["j", "k"].includes(key))) return;
  lastCommand = event.code;
  if (isMoving()) return held.push(OPENS_A_FIELD.includes(key) ? new TypedAhead(key, destination) : key);
  // The reviewer has had this post before them, so keys that are held while it undoes a change may judge it.
  if (editor) editor.wasSeen = true;
  press(key);
}

export function listenToKeys() {
  document.addEventListener("keydown", onKey);
  document.addEventListener("compositionend", () => setTimeout(playHeld));
  addEventListener("moved", ({ detail }) => (detail.arrived ? playHeld() : dropHeld()));
}

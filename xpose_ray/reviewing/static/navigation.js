// Goes from page to page within one document. A browser drops keys while it loads a new one, and if it dropped `n`,
// the letters of the note would be taken for commands.

import { setUpCatchingUp, setUpChecking } from "./checking.js";
import { Editor } from "./editor.js";
import { attendToLeftovers } from "./leftovers.js";
import { clearError, say } from "./message.js";
import { Outbox, postOf } from "./outbox.js";
import { setUpQueue, showCurrentEntry } from "./queue.js";
import { ask } from "./requests.js";
import { takeLastStep } from "./undo_steps.js";

const withoutFragment = (address) => address.split("#")[0];

export let editor = null;
let shown = withoutFragment(location.href);
// The page that is being opened, or else the one that is shown.
export let destination = shown;

let moves = Promise.resolve();
let movesUnderWay = 0;
export const isMoving = () => movesUnderWay > 0;

// Moves go one at a time, and the page takes no input meanwhile. The last one announces whether it `arrived`.
function move(task) {
  movesUnderWay += 1;
  document.querySelector("main").inert = true;
  moves = moves.then(async () => {
    const arrived = await task().catch((error) => say(`The page did not open. ${error.message}`, true));
    movesUnderWay -= 1;
    document.querySelector("main").inert = isMoving();
    if (isMoving()) return;
    destination = shown;
    if (arrived) showCurrentEntry();
    dispatchEvent(new CustomEvent("moved", { detail: { arrived: Boolean(arrived) } }));
  });
}

export function setUpPage() {
  const form = document.querySelector("#review");
  const report = document.querySelector("#report");
  editor = form && new Editor(form);
  const check = document.querySelector("#check");
  const outdated = document.querySelector("#outdated");
  if (outdated) setUpCatchingUp(outdated, follow);
  if (report) setUpQueue(report);
  if (check) setUpChecking(check, follow);
  attendToLeftovers(editor);
}

async function open(address, isFromHistory = false) {
  const page = new DOMParser().parseFromString(await ask(address), "text/html");
  if (isFromHistory && address !== location.href) return false;
  // Another workspace is now served at this address, and must not inherit this one's ticks.
  if (page.body.dataset.workspace !== document.body.dataset.workspace) return location.assign(address);
  if (!isFromHistory && address !== location.href) {
    history.replaceState({ scrollY }, "");
    history.pushState(null, "", address);
  }
  editor?.close();
  clearError();
  shown = withoutFragment(address);
  document.title = page.title;
  for (const part of ["body > header", "main", "body > footer"]) {
    document.querySelector(part).replaceWith(page.querySelector(part));
  }
  scrollTo(0, history.state?.scrollY ?? 0);
  setUpPage();
  return true;
}

export function follow(address) {
  destination = address;
  move(async () => (!editor || (await editor.mayLeave())) && open(address));
}

export function followHistory() {
  const address = location.href;
  if (withoutFragment(address) === destination) return;
  destination = withoutFragment(address);
  move(async () => {
    await editor?.save();
    return open(address, true);
  });
}

export function undo() {
  move(async () => {
    if (editor && !(await editor.save())) return false;
    const step = takeLastStep();
    if (!step) say("Nothing to undo");
    else if (postOf(step.address) === editor?.post) await editor.undo(step);
    else {
      // The post's own page sends it, and shows any conflict.
      const outbox = new Outbox({ address: step.address, title: step.title, content_id: step.content_id });
      outbox.add(step.fields, step);
      outbox.release();
      await open((destination = step.address));
      await editor.save();
    }
    return true;
  });
}

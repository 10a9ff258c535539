// Goes from page to page within one document. A browser drops keys while it loads a new one, and if it dropped `n`,
// the letters of the note would be taken for commands.

import { setUpChecking } from "./checking.js";
import { Editor } from "./editor.js";
import { attendToLeftovers, resumeLeftover } from "./leftovers.js";
import { letFade, say } from "./message.js";
import { Outbox, postOf } from "./outbox.js";
import { returnToPlace, setUpFilters, setUpResults } from "./queue.js";
import { ask } from "./requests.js";
import { takeLastStep } from "./undo_steps.js";

const WHOLE_PAGE = ["body > header", "main", "body > footer"];
const RESULTS = ["#results", "body > footer"];

const withoutFragment = (address) => address.split("#")[0];

export let editor = null;
let shown = withoutFragment(location.href);
// The page that is being opened, or else the one that is shown.
export let destination = shown;

// Whether the page that is shown came from the browser's history.
let isReturning = false;

let moves = Promise.resolve();
let movesUnderWay = 0;
export const isMoving = () => movesUnderWay > 0;

// Moves go one at a time, and the `part` that they replace takes no input meanwhile.
// The last one announces whether it `arrived`.
function move(task, part = "main") {
  movesUnderWay += 1;
  document.querySelector(part).inert = true;
  moves = moves.then(async () => {
    const arrived = await task().catch((error) => say(`The page did not open. ${error.message}`, true));
    movesUnderWay -= 1;
    if (isMoving()) return document.querySelector(part)?.toggleAttribute("inert", true);
    for (const held of document.querySelectorAll("main, #results")) held.inert = false;
    destination = shown;
    if (arrived && part === "main") returnToPlace(isReturning);
    dispatchEvent(new CustomEvent("moved", { detail: { arrived: Boolean(arrived) } }));
  });
}

export function setUpPage() {
  const form = document.querySelector("#review");
  editor = form && new Editor(form);
  setUpChecking(follow);
  if (editor) resumeLeftover(editor);
  attendToLeftovers();
  const filters = document.querySelector("#filters");
  if (!filters) return;
  setUpFilters(filters, refine);
  setUpResults(document.querySelector("#results"));
}

async function load(address) {
  const page = new DOMParser().parseFromString(await ask(address), "text/html");
  if (page.body.dataset.workspace === document.body.dataset.workspace) return page;
  // Another workspace is now served at this address, and must not inherit this one's ticks.
  location.assign(address);
}

function show(page, parts) {
  shown = withoutFragment(location.href);
  document.title = page.title;
  for (const part of parts) document.querySelector(part).replaceWith(page.querySelector(part));
}

async function open(address, isFromHistory = false) {
  const page = await load(address);
  if (!page || (isFromHistory && address !== location.href)) return false;
  if (address !== location.href) {
    history.replaceState({ scrollY }, "");
    history.pushState(null, "", address);
  }
  editor?.close();
  letFade();
  isReturning = isFromHistory;
  show(page, WHOLE_PAGE);
  scrollTo(0, history.state?.scrollY ?? 0);
  setUpPage();
  return true;
}

// Shows the results of the queue's filters, as they are when its turn comes. Back skips a box's intermediate values.
function refine(currentAddress, isSameBox) {
  move(async () => {
    const address = currentAddress();
    if (address === shown || !document.querySelector("#results")) return true;
    const from = location.href;
    const page = await load(address);
    // The reviewer may have gone back meanwhile.
    if (!page || from !== location.href) return false;
    history[isSameBox ? "replaceState" : "pushState"](null, "", address);
    show(page, RESULTS);
    setUpResults(document.querySelector("#results"));
    return true;
  }, "#results");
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

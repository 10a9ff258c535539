// Keys, saving without a reload, undo, and ticks that last from one page of the queue to the next.

const MESSAGE_MS = 4000;
const MAX_UNDO_STEPS = 200;

const review = document.querySelector("#review");
const note = review?.elements.note;
const message = document.querySelector("#message");

const recall = (name) => JSON.parse(sessionStorage.getItem(name) ?? "[]");
const remember = (name, items) => sessionStorage.setItem(name, JSON.stringify(items));
const postOf = (address) => new URL(address).searchParams.get("id");

let messageTimer;
function say(text, isError = false) {
  clearTimeout(messageTimer);
  message.textContent = text;
  message.classList.toggle("error", isError);
  if (!isError) messageTimer = setTimeout(() => (message.textContent = ""), MESSAGE_MS);
}

// Changes go one at a time, in the order they were made. `saving` says whether the last one was stored.
let saving = Promise.resolve(true);
function inTurn(change) {
  saving = saving.then(change).then(
    () => true,
    (error) => {
      say(`Not saved. ${error instanceof TypeError ? "Is xpose review still running?" : error.message}`, true);
      return false;
    },
  );
}

async function send(action, fields) {
  const options = { method: "POST", headers: { Accept: "application/json" }, keepalive: true };
  const response = await fetch(action, { ...options, body: new URLSearchParams(fields) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function show({ after, standing, tone }) {
  Object.assign(document.querySelector("#standing"), { textContent: standing, className: `tag solid ${tone}` });
  for (const button of review.querySelectorAll(".choices button")) {
    button.setAttribute("aria-pressed", button.value === after.verdict);
  }
}

// Only what changed is sent, so that a note does not overwrite a colleague's verdict.
let savedNote = note?.value;
function save(changes = {}) {
  const written = note.value;
  inTurn(async () => {
    if (written !== savedNote) changes.note = written;
    if (!Object.keys(changes).length) return;
    const content_id = review.elements.content_id.value;
    const result = await send(review.action, { content_id, ...changes });
    savedNote = written;
    const changed = Object.keys(changes).filter((name) => result.before[name] !== result.after[name]);
    if (changed.length) {
      const fields = { content_id, ...Object.fromEntries(changed.map((name) => [name, result.before[name]])) };
      remember("undo", [...recall("undo"), { action: review.action, page: location.href, fields }].slice(-MAX_UNDO_STEPS));
    }
    show(result);
    say("verdict" in changes ? "Saved" : "Note saved");
  });
}

function undo() {
  inTurn(async () => {
    const steps = recall("undo");
    const step = steps.pop();
    if (!step) return say("Nothing to undo");
    const result = await send(step.action, step.fields).catch((error) => {
      // A post that has changed or gone must not block the steps before it.
      if (error.status === 404 || error.status === 409) remember("undo", steps);
      throw error;
    });
    remember("undo", steps);
    if (!review || postOf(step.action) !== postOf(review.action)) {
      remember("message", ["Undone"]);
      return location.assign(step.page);
    }
    note.value = savedNote = result.after.note;
    show(result);
    say("Undone");
  });
}

function setUpReview() {
  review.addEventListener("submit", (event) => {
    event.preventDefault();
    save({ verdict: event.submitter.value });
  });
  note.addEventListener("blur", () => note.value !== savedNote && save());
  note.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      note.blur();
    }
  });
  document.querySelector("#undo").addEventListener("click", undo);
  addEventListener("beforeunload", (event) => note.value !== savedNote && event.preventDefault());
  // Leaving waits for the save, and a save that failed holds the reviewer back once, so that it is seen.
  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a[href^='/']:not([target])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (await saving) location.assign(link.href);
    else saving = Promise.resolve(true);
  });
}

function setUpQueue(report) {
  const ticked = new Set(recall("ticked"));
  const boxes = [...document.querySelectorAll(".entry input")];
  const [untick, download] = report.querySelectorAll("button");
  const update = () => {
    remember("ticked", [...ticked]);
    untick.hidden = !ticked.size;
    download.disabled = !ticked.size && download.dataset.reviewed === "0";
    download.textContent = ticked.size ? `Report on ${ticked.size} ticked` : "Report on reviewed posts";
  };
  for (const box of boxes) {
    box.checked = ticked.has(box.value);
    box.addEventListener("change", () => {
      ticked[box.checked ? "add" : "delete"](box.value);
      update();
    });
  }
  report.addEventListener("reset", () => {
    ticked.clear();
    update();
  });
  report.addEventListener("formdata", ({ formData }) => {
    formData.delete("post");
    for (const post of ticked) formData.append("post", post);
  });
  for (const select of document.querySelectorAll("#filters select")) {
    select.addEventListener("change", () => select.form.requestSubmit());
  }
  update();
}

function moveInQueue(step) {
  const entries = [...document.querySelectorAll(".entry")];
  const at = entries.indexOf(document.activeElement.closest(".entry"));
  entries[at < 0 ? 0 : at + step]?.querySelector("a").focus();
}

function press(control) {
  if (control.matches("input, textarea")) control.focus();
  else if (control.matches(":disabled, a:not([href])")) say(control.title);
  else control.click();
}

const KEYS_WITHOUT_A_CONTROL = {
  j: () => moveInQueue(1),
  k: () => moveInQueue(-1),
  x: () => document.activeElement.closest(".entry")?.querySelector("input").click(),
  u: undo,
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // On an Arabic or Russian layout, a key counts by its place.
  const isLatin = /^[ -~]+$/.test(event.key);
  const key = (isLatin ? event.key : event.code.replace(/^(Key|Digit)/, "")).toLowerCase();
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (!control && !Object.hasOwn(KEYS_WITHOUT_A_CONTROL, key)) return;
  event.preventDefault();
  // A key that is held down may move, and must not judge or undo.
  if (event.repeat && key !== "j" && key !== "k") return;
  if (control) press(control);
  else KEYS_WITHOUT_A_CONTROL[key]();
});

if (review) setUpReview();
if (document.querySelector("#report")) setUpQueue(document.querySelector("#report"));
for (const text of recall("message")) say(text);
remember("message", []);

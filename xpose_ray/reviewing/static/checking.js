// The forms that check posts or add to the library. Each starts a job on the server, which words that job's state.

const POLL_EVERY_MS = 400;
const RETRY_AFTER_MS = 2000;
const POLL_TIMEOUT_MS = 10_000;
// The server takes 32 MiB, and a browser cannot read a refusal that comes while it is still sending.
const MAX_UPLOAD_BYTES = 32e6;

class Refusal extends Error {}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const hasEnded = (state) => ["done", "failed"].includes(state.dataset.status);
const paragraph = (textContent, className = "") => Object.assign(document.createElement("p"), { textContent, className });

async function askState(address, options) {
  const response = await fetch(address, options);
  // A proxy that cannot reach the server answers with one of these.
  if (response.status > 501) throw new Error(response.statusText);
  const text = await response.text();
  if (!response.ok) throw new Refusal(text);
  return new DOMParser().parseFromString(text, "text/html").querySelector(".job-state");
}

// Keeps a job's state up to date. Returns it once the job has ended, or null if its page has gone or the job is lost.
async function watch(state) {
  const address = `/progress?id=${state.dataset.job}`;
  const offline = paragraph("No connection to the server. Trying again…", "problem");
  while (!hasEnded(state)) {
    await pause(offline.isConnected ? RETRY_AFTER_MS : POLL_EVERY_MS);
    if (!state.isConnected) return null;
    try {
      const latest = await askState(address, { signal: AbortSignal.timeout(POLL_TIMEOUT_MS) });
      // A screen reader would otherwise say the same words again and again.
      if (!latest.isEqualNode(state)) state.replaceWith((state = latest));
    } catch (error) {
      if (error instanceof Refusal) return state.replaceWith(paragraph(error.message, "refusal")) ?? null;
      state.append(offline);
    }
  }
  return state.isConnected ? state : null;
}

function refuse(form, words) {
  form.querySelector("[role=status]").replaceChildren(paragraph(words, "refusal"));
}

// `onState` is given the job's first state. The form keeps what was filled in, in case that has to be mended.
function sendAsJob(form, { address = form.action, body = () => new FormData(form), onState }) {
  const outcome = form.querySelector("[role=status]");
  const button = form.querySelector("button:not([type=button])");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const fields = body();
    if ([...fields.values()].reduce((sum, value) => sum + (value.size ?? 0), 0) > MAX_UPLOAD_BYTES)
      return refuse(form, "These files have over 32 MB in all. Send fewer or smaller ones, or give their addresses.");
    button.disabled = true;
    outcome.replaceChildren(paragraph("Sending…"));
    try {
      const state = await askState(address, { method: "POST", body: fields });
      outcome.replaceChildren(state);
      outcome.scrollIntoView({ block: "nearest" });
      await onState(state);
    } catch (error) {
      refuse(form, error instanceof Refusal ? error.message : "It could not be sent. Check the connection, and try again.");
    }
    button.disabled = false;
    const options = form.querySelector(".reading-options");
    if (options && outcome.textContent.includes(options.firstElementChild.textContent)) options.open = true;
    outcome.scrollIntoView({ block: "nearest" });
  });
}

// The form's photos, which can be picked, dropped or pasted, and taken out again.
function gatherPhotos(form) {
  const photos = new Map();
  const add = (files) => {
    if (files.length) form.querySelector("[role=status]").replaceChildren();
    for (const file of files) {
      // A browser does not know every kind of photo, so the server decides about a file that has no type.
      if (file.type && !/^(image|video)\//.test(file.type)) {
        refuse(form, `${file.name} is not a photo or a clip.`);
        continue;
      }
      const item = form.querySelector("template").content.firstElementChild.cloneNode(true);
      item.querySelector(file.type.startsWith("video/") ? "img" : "video").remove();
      Object.assign(item.firstElementChild, { src: URL.createObjectURL(file), alt: file.name });
      item.querySelector("button").onclick = () => photos.delete(item) && item.remove();
      photos.set(item, file);
      form.querySelector(".previews").append(item);
    }
  };
  form.photos.addEventListener("change", () => {
    add(form.photos.files);
    form.photos.value = "";
  });
  document.onpaste = (event) => form.isConnected && add(event.clipboardData.files);
  form.addEventListener("dragover", (event) => event.preventDefault());
  form.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    add(event.dataTransfer.files);
  });
  return () => {
    const fields = new FormData(form);
    for (const file of photos.values()) fields.append("photos", file);
    return fields;
  };
}

// A fact-check that was typed in is sent as a table of one row.
function asTable(form) {
  const fields = new FormData();
  fields.append("files", new Blob([JSON.stringify([Object.fromEntries(new FormData(form))])]), "typed-in.json");
  return fields;
}

export function setUpChecking(follow) {
  const open = (address) => follow(new URL(address, location).href);
  const openResult = async (state) => {
    const last = await watch(state);
    if (last?.dataset.status === "done") open(last.dataset.address);
  };
  const reopen = async (state) => (await watch(state))?.dataset.status === "done" && follow(location.href);
  const forms = {
    check: (form) => ({ body: gatherPhotos(form), onState: openResult }),
    upload: () => ({ onState: (state) => state.isConnected && open(state.dataset.address) }),
    add: () => ({ onState: openResult }),
    typed: (form) => ({ body: () => asTable(form), onState: reopen }),
    correct: () => ({ onState: openResult }),
    outdated: () => ({ address: "/outdated", body: () => new URLSearchParams(), onState: reopen }),
  };
  for (const [id, optionsFor] of Object.entries(forms)) {
    const form = document.querySelector(`form#${id}:has(button)`);
    if (form) sendAsJob(form, optionsFor(form));
  }
  for (const state of document.querySelectorAll("#jobs .job-state")) watch(state);
  const running = document.querySelector("#job[data-running] .job-state");
  if (running) watch(running).then((last) => last && follow(location.href));
}

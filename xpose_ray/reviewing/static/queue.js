// The queue: its filters, the keyboard's place in it, and ticks that last from one page of it to the next.

import { recall, remember } from "./storage.js";

const MAX_PLACES = 50;

const entries = () => [...document.querySelectorAll(".entry")];
const idOf = (entry) => entry.querySelector("input").value;

// The filters apply as they change, and their form stays as it is, so that typing and the arrow keys go on working.
export function setUpFilters(form, refine) {
  const address = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    return new URL(query.size ? `/?${query}` : "/", location).href;
  };
  let lastChanged = null;
  form.addEventListener("input", ({ target }) => {
    if (!form.checkValidity()) return;
    refine(address, target === lastChanged);
    lastChanged = target;
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    refine(address, true);
  });
  const toggle = form.querySelector("[aria-expanded]");
  toggle.addEventListener("click", () => (toggle.ariaExpanded = toggle.ariaExpanded === "false"));
}

export function setUpResults(results) {
  setUpDownloads(results.querySelector("#downloads"));
  const address = location.href;
  const takePlace = ({ target }) => {
    const entry = target.closest(".entry");
    if (!entry) return;
    results.querySelector(".current")?.classList.remove("current");
    entry.classList.add("current");
    const others = recall("places").filter((place) => place.address !== address);
    remember("places", [...others, { address, id: idOf(entry), index: entries().indexOf(entry) }].slice(-MAX_PLACES));
  };
  // Safari does not focus a link that is clicked.
  for (const kind of ["focusin", "click"]) results.addEventListener(kind, takePlace);
}

function setUpDownloads(form) {
  const ticked = new Set(recall("ticked"));
  const boxes = [...document.querySelectorAll(".entry input")];
  const { untick, report, notes } = form.elements;
  const scope = form.querySelector("#scope");
  const withoutTicks = scope.textContent;
  const update = () => {
    remember("ticked", [...ticked]);
    for (const box of boxes) box.checked = ticked.has(box.value);
    const posts = ticked.size || Number(form.dataset.posts);
    const most = Number(form.dataset.maxReportPosts);
    form.hidden = !posts;
    untick.hidden = !ticked.size;
    scope.textContent = ticked.size ? `Download the ${ticked.size} ticked ${ticked.size > 1 ? "posts" : "post"}` : withoutTicks;
    report.disabled = posts > most;
    report.title = report.disabled ? `A report holds at most ${most.toLocaleString("en")} posts. Filter them, or tick some.` : "";
  };
  for (const box of boxes) {
    box.addEventListener("change", () => {
      ticked[box.checked ? "add" : "delete"](box.value);
      update();
    });
  }
  untick.addEventListener("click", () => {
    ticked.clear();
    update();
  });
  notes.checked = recall("report").includes("notes");
  notes.addEventListener("change", () => remember("report", notes.checked ? ["notes"] : []));
  form.addEventListener("formdata", ({ formData }) => {
    formData.delete("post");
    for (const post of ticked) formData.append("post", post);
  });
  update();
}

// Back and Reload bring the keyboard to where it was. A post that has left the list gives its place to the next one.
export function returnToPlace(isReturning) {
  const all = entries();
  const place = isReturning && recall("places").find(({ address }) => address === location.href);
  const kept = place && (all.find((entry) => idOf(entry) === place.id) ?? all[place.index] ?? all.at(-1));
  const link = (kept || document.querySelector(".entry.current"))?.querySelector("a");
  link?.focus({ focusVisible: true, preventScroll: true });
  link?.closest(".entry").scrollIntoView({ block: kept ? "nearest" : "center" });
}

export function moveInQueue(step) {
  const all = entries();
  const at = all.indexOf(document.querySelector(".entry.current"));
  (at < 0 ? all[0] : (all[at + step] ?? all[at]))?.querySelector("a").focus();
}

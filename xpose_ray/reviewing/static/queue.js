// The queue's filters, and ticks that last from one page of the queue to the next.

import { recall, remember } from "./storage.js";

export function setUpQueue(report) {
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
  showCurrentEntry();
}

export function showCurrentEntry() {
  const link = document.querySelector(".entry.current a");
  link?.focus({ focusVisible: true });
  link?.scrollIntoView({ block: "center" });
}

export function moveInQueue(step) {
  const entries = [...document.querySelectorAll(".entry")];
  const at = entries.indexOf(document.activeElement.closest(".entry"));
  entries[at < 0 ? 0 : at + step]?.querySelector("a").focus();
}

// The saved review beside the reviewer's own. It takes no focus, so that keys typed as it appears cannot answer it.

import { reviewerName } from "./reviewer.js";

export function showConflict(panel, heading, saved, wanted) {
  // A note leaves a verdict in the name of whoever gave it.
  const reviewer = saved.verdict && !("verdict" in wanted) ? saved.reviewer : reviewerName();
  const mine = { ...saved, reviewer, ...wanted };
  panel.querySelector("h3").textContent = heading;
  for (const [side, review] of Object.entries({ saved, mine })) {
    const button = [...panel.parentElement.querySelectorAll(".choices button")].find(({ value }) => value === review.verdict);
    const tag = { textContent: review.verdict || "No verdict", className: `tag ${button?.className ?? ""}` };
    Object.assign(panel.querySelector(`.${side} .tag`), tag);
    const byline = review.reviewer && `${review.verdict ? "verdict" : "note"} by ${review.reviewer}`;
    panel.querySelector(`.${side} h2 span`).textContent = byline;
    panel.querySelector(`.${side} p`).textContent = review.note;
  }
  const both = panel.querySelector("[value=both]");
  both.hidden = !wouldLoseNote(saved, mine);
  panel.querySelector("[value=mine]").textContent = saved.verdict || saved.note ? "Replace it with mine" : "Save mine";
  both.textContent = mine.verdict === saved.verdict ? "Keep both notes" : "Keep both notes, with my verdict";
  panel.hidden = false;
}

const wouldLoseNote = (saved, { note }) => Boolean(saved.note && note?.trim() && !note.includes(saved.note));

// The change that follows from the reviewer's choice.
export function resolution(choice, saved, wanted) {
  if (choice === "saved") return {};
  return choice === "both" && wouldLoseNote(saved, wanted) ? { ...wanted, note: `${saved.note}\n\n${wanted.note}` } : wanted;
}

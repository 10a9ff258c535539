// The saved review beside the reviewer's own. It takes no focus, so that keys typed as it appears cannot answer it.

export function showConflict(panel, heading, saved, wanted) {
  const mine = { ...saved, ...wanted };
  panel.querySelector("h3").textContent = heading;
  for (const [side, review] of Object.entries({ saved, mine })) {
    const button = [...panel.parentElement.querySelectorAll(".choices button")].find(({ value }) => value === review.verdict);
    const tag = { textContent: review.verdict || "No verdict", className: `tag ${button?.className ?? ""}` };
    Object.assign(panel.querySelector(`.${side} .tag`), tag);
    panel.querySelector(`.${side} p`).textContent = review.note;
  }
  const both = panel.querySelector("[value=both]");
  both.hidden = !saved.note || !mine.note.trim() || mine.note.includes(saved.note);
  both.textContent = mine.verdict === saved.verdict ? "Keep both notes" : "Keep both notes, with my verdict";
  panel.hidden = false;
}

// The change that follows from the reviewer's choice.
export function resolution(choice, saved, wanted) {
  if (choice === "saved") return {};
  return choice === "both" ? { ...wanted, note: `${saved.note}\n\n${wanted.note}` } : wanted;
}

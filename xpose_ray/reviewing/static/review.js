// Connects the page's parts to the browser's events.

import { listenToKeys } from "./keys.js";
import { attendToLeftovers } from "./leftovers.js";
import { editor, follow, followHistory, isMoving, setUpPage, undo } from "./navigation.js";
import { returnToPlace } from "./queue.js";

const RETRY_EVERY_MS = 2000;

document.addEventListener("click", (event) => {
  if (event.target.closest("#undo")) return undo();
  if (event.target.closest(".masthead .keys")) return document.querySelector("#keys").showModal();
  const link = event.target.closest("a[href^='/']:not([target], [download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  follow(link.href);
});
addEventListener("popstate", followHistory);
addEventListener("beforeunload", (event) => {
  if (!editor?.hasUnsaved) return;
  editor.save();
  event.preventDefault();
});
addEventListener("pagehide", () => editor?.close());
// A page that the browser kept for the Back button shows the review as it was.
addEventListener("pageshow", (event) => event.persisted && location.reload());

setInterval(() => {
  editor?.keepTrying();
  // A page that is on its way would not show a change that was sent meanwhile.
  if (!isMoving()) attendToLeftovers();
}, RETRY_EVERY_MS);

listenToKeys();
setUpPage();
returnToPlace(performance.getEntriesByType("navigation")[0].type !== "navigate");

// This tab's saved changes. Each step names the version that it made, and can undo only that version.

import { recall, remember } from "./storage.js";

const MAX_STEPS = 200;

export function recordChange({ address, title, content_id }, before, after) {
  const changed = ["verdict", "note"].filter((name) => before[name] !== after[name]);
  // Giving someone else's verdict again makes it one's own, which can be undone too.
  if (!changed.length && before.reviewer && before.reviewer !== after.reviewer) changed.push("verdict");
  if (!changed.length) return recordReturn(before.version, after.version);
  const fields = Object.fromEntries([...changed, "reviewer", "model", "model_verdict"].map((name) => [name, before[name]]));
  const step = { address, title, content_id, fields, version: after.version, replaced: before.version };
  remember("undo", [...recall("undo"), step].slice(-MAX_STEPS));
}

// The new version says the same as an earlier one, so the step that made the earlier one can undo it.
export function recordReturn(earlier, version) {
  remember("undo", recall("undo").map((step) => (step.version === earlier ? { ...step, version } : step)));
}

export function takeLastStep() {
  const steps = recall("undo");
  const step = steps.pop();
  remember("undo", steps);
  return step;
}

// The reviewer's name, which is given once and kept in the browser. A verdict is saved without one too.

const KEY = "reviewer";

// The box counts where there is one, so that a name which is half typed, or which could not be kept, is still used.
export const reviewerName = () => (document.querySelector("#reviewer")?.value ?? localStorage.getItem(KEY) ?? "").trim();

export function setUpName(box, onGiven) {
  box.value = localStorage.getItem(KEY) ?? "";
  box.addEventListener("change", () => {
    onGiven();
    localStorage.setItem(KEY, reviewerName());
  });
}

addEventListener("storage", ({ key, newValue }) => {
  const box = document.querySelector("#reviewer");
  if (key === KEY && box) box.value = newValue ?? "";
});

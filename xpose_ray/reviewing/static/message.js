// The line at the top of the page. An error stays until something else is said, or the page changes.

const MESSAGE_MS = 4000;
const message = document.querySelector("#message");
let timer;

export function say(text, isError = false) {
  clearTimeout(timer);
  message.textContent = text;
  message.classList.toggle("error", isError);
  if (!isError) letFade();
}

// Even when the page changes, a message stays long enough to be read.
export function letFade() {
  clearTimeout(timer);
  timer = setTimeout(() => (message.textContent = ""), MESSAGE_MS);
}

export function clearError() {
  if (message.matches(".error")) say("");
}

// The line at the top of the page. An error stays until something else is said.

const MESSAGE_MS = 4000;
const message = document.querySelector("#message");
let timer;

export function say(text, isError = false) {
  clearTimeout(timer);
  message.textContent = text;
  message.classList.toggle("error", isError);
  if (!isError) timer = setTimeout(() => (message.textContent = ""), MESSAGE_MS);
}

export function clearError() {
  if (message.matches(".error")) say("");
}

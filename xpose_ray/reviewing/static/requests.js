// Requests to the server, whose failures are worded for the reviewer.

const TIMEOUT_MS = 20_000;

export class RequestError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

// Returns a page's text, or a save's JSON, which also tells of a conflict.
export async function ask(address, options = {}) {
  let response, text;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new RequestError("Is xpose review still running?");
  }
  if (response.headers.get("Content-Type")?.startsWith("application/json")) {
    return { ...JSON.parse(text), isConflict: response.status === 409 };
  }
  if (!response.ok) throw new RequestError(text, response.status);
  return text;
}

// Calls the `/v1` API. It emits a window event for an ended session or a lost connection, for the shell to show.

import { withQuery } from "./address.js";
import { forThePage } from "./messages.js";

/** `status` is 0 when the server gave no reply. */
export class ApiError extends Error {
  constructor(status, message) {
    super(forThePage(message));
    this.status = status;
  }
}

export const url = (address, query) => withQuery(`/v1${address}`, query);

async function send(method, address, { query, body, signal } = {}) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers =
    body === undefined ? {} : { "content-type": isJson ? "application/json" : "application/octet-stream" };
  let response;
  try {
    response = await fetch(url(address, query), {
      method,
      headers,
      signal,
      body: isJson ? JSON.stringify(body) : body,
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    dispatchEvent(new Event("planloom:offline"));
    throw new ApiError(0, "The server can't be reached. Check that it is running, then try again.");
  }
  if (response.ok) return response;
  if (response.status === 401 && address !== "/session") dispatchEvent(new Event("planloom:signed-out"));
  const refusal = await response.json().catch(() => null);
  throw new ApiError(response.status, refusal?.error?.message ?? `The server replied with status ${response.status}.`);
}

async function call(...request) {
  const text = await (await send(...request)).text();
  return text ? JSON.parse(text) : null;
}

export const api = {
  get: (address, query, signal) => call("GET", address, { query, signal }),
  list: async (address, query, signal) => (await api.get(address, query, signal)).items,
  post: (address, body = {}, query, signal) => call("POST", address, { body, query, signal }),
  put: (address, body, query, signal) => call("PUT", address, { body, query, signal }),
  delete: (address, query) => call("DELETE", address, { query }),
};

/** Fetched, not linked: a link would show a refusal as a failed download, without its reason. */
export async function download(address, query, filename) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await send("GET", address, { query })).blob());
  link.download = filename;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Asks the server to parse Markdown, highlight Python or compare two texts. Callers show plain text until it replies.

const MAX_CHARACTERS = 100_000;
const TIMEOUT_MS = 10_000;

/** How long a view may wait for a rendering, so that it doesn't flicker, before it shows plain text. */
export const GRACE_MS = 150;

/** Resolves to null on any failure. That is not reported: the text is still there to read. */
export async function render(kind, texts) {
  if (Object.values(texts).some((text) => text.length > MAX_CHARACTERS)) return null;
  try {
    const response = await fetch(`/console/render/${kind}`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(texts),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/**
 * For text that is being typed: returns `request(texts)`. One request is in flight at a time, and the newest text goes
 * next. `show(reply, texts)` gets each reply, though more may have been typed since.
 */
export function renderLatest(kind, show) {
  let newest;
  let isBusy = false;
  return async (texts) => {
    newest = texts;
    if (isBusy) return;
    isBusy = true;
    for (let sent; sent !== newest; ) {
      sent = newest;
      show(await render(kind, sent), sent);
    }
    isBusy = false;
  };
}

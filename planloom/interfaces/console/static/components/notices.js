// How the console says what state something is in.

import { announce, fill, h, keepingFocus } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { forThePage } from "../lib/messages.js";
import { icon } from "./icons.js";

const SYMBOLS = { good: "check", info: "info", plain: "info", warn: "alert", bad: "alert" };
const TONES = {
  good: ["succeeded", "answered", "approved", "added"],
  bad: ["failed", "removed"],
  info: ["running", "queued", "changed", "needs_clarification"],
  warn: ["needs_approval", "needs_review", "pending", "in_doubt", "started", "interrupted"],
};
const TOAST_MS = 6000;

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const statusBadge = (status) =>
  badge(
    words(status),
    Object.keys(TONES).find((tone) => TONES[tone].includes(status)),
  );

export const notice = (tone, title, ...content) =>
  h(`.notice.${tone}`, icon(SYMBOLS[tone]), h(".stack", title && h("strong", title), content));

export function failure(error, ...more) {
  const element = notice("bad", null, forThePage(error.message), more);
  element.role = "alert";
  return element;
}

export const alerts = (run) => run.alerts.map((message) => notice("warn", "Alert", h("p.lines", message)));

export function warnings(messages) {
  if (messages.length < 2) return messages.map((message) => notice("warn", null, message));
  return notice(
    "warn",
    `${messages.length} warnings`,
    h(
      "ul",
      messages.map((message) => h("li", message)),
    ),
  );
}

/** For a record's `cut`, which names the fields that the server shortened. */
export const cutNote = ({ cut }, name) =>
  cut.includes(name) && h("p.muted.small", "This is long, so only its start is shown.");

export const clearToasts = () => fill(document.getElementById("toasts"));
for (const event of ["planloom:moved", "planloom:online"]) addEventListener(event, clearToasts);

/** It goes when the person leaves the page, and good news goes sooner. */
export function toast(tone, text) {
  const element = tone === "bad" ? failure({ message: text }) : notice(tone, null, text);
  const dismiss = () => keepingFocus(document.body, () => element.remove());
  element.append(
    h("button.button.quiet", { type: "button", "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
  );
  fill(document.getElementById("toasts"), element);
  if (tone !== "bad") announce(text);
  if (tone === "good") setTimeout(dismiss, TOAST_MS);
}

export const empty = (symbol, title, text, ...actions) =>
  h(".empty", icon(symbol), h("h2", title), h("p", text), h(".row", actions));

export const skeleton = () =>
  h(".skeleton", { role: "status" }, h("span.unseen", "Loading"), h("div"), h("div"), h("div"));

/** Stands in for what `load` will give, and offers another try if it fails. */
export function deferred(load) {
  const element = h("div");
  const show = (content) => keepingFocus(element, () => fill(element, content));
  const attempt = () => {
    show(h(".card-body", skeleton()));
    const retry = h(".row", h("button.button", { type: "button", onclick: attempt }, "Try again"));
    load().then(show, (error) => show(h(".card-body", failure(error, retry))));
  };
  attempt();
  return element;
}

export const noModel = () =>
  notice(
    "info",
    "No model is configured",
    "You can write, edit and run plans. To ask questions, restart the server with a model:",
    h("pre", "export ANTHROPIC_API_KEY=...\nplanloom serve    # or add --model openai:ID, or --model ollama:ID"),
  );

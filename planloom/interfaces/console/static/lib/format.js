// Numbers, times and values as people read them.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const firstLine = (text) => (text ?? "").trim().split("\n")[0];
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const valueText = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
export const choiceText = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : valueText(value ?? "None"));
export const listed = (items) => new Intl.ListFormat("en-GB").format(items);
export const paramsText = (params) =>
  Object.entries(params)
    .map(([name, value]) => `${name} = ${valueText(value)}`)
    .join(", ");

/** JSON that a person typed, to be sent on. Its numbers stay as written: a long id must not be rounded. */
export function typedJson(text) {
  try {
    return JSON.parse(text, (_, value, context) =>
      typeof value === "number" && context ? JSON.rawJSON(context.source) : value,
    );
  } catch {
    throw new Error('That is not JSON. Put text in double quotes, as in "A-17".');
  }
}

/** With control characters, and those that hide or reorder text, written out. */
export const revealed = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function when(iso) {
  const moment = new Date(iso);
  const minutes = Math.floor((Date.now() - moment) / 60_000);
  let text = moment.toLocaleDateString(undefined, { dateStyle: "medium" });
  if (minutes < 1) text = "just now";
  else if (minutes < 60) text = `${minutes} min ago`;
  else if (minutes < 24 * 60) text = `${Math.floor(minutes / 60)} h ago`;
  return h("time", { datetime: iso, title: moment.toLocaleString() }, text);
}

/** What was spent on models, as a list of phrases. */
export function spending({ model_calls, cache_hits, input_tokens, output_tokens, cost }) {
  const tokens = input_tokens + output_tokens;
  const price = cost === null ? "price unknown" : `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
  return [
    model_calls ? counted(model_calls, "model call") : "No model calls",
    cache_hits > 0 && `${number(cache_hits)} from the cache`,
    tokens > 0 && counted(tokens, "token"),
    model_calls > 0 && price,
  ].filter(Boolean);
}

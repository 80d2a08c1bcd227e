// Fields made from a plan's parameters. Values go as typed: the server converts them, and refuses a lossy one.

import { h } from "../lib/dom.js";
import { choiceText, typedJson, valueText, words } from "../lib/format.js";
import { field } from "./controls.js";

const HINTS = {
  int: "A whole number",
  float: "A number",
  Decimal: "A number",
  time: "A time, such as 09:30",
  datetime: "A date and time, such as 2025-01-31T09:30:00+00:00",
  timedelta: "A duration, such as P7D or 01:30:00",
  list: 'A JSON list, such as ["a", "b"]',
  dict: 'A JSON object, such as {"a": 1}',
  object: "Text, or a JSON value",
};

const textOf = (value) => (value === null ? "" : valueText(value));

function control({ type, required, choices }, text) {
  if (choices) {
    const option = (value) => h("option", { value: textOf(value) }, value === null ? "" : choiceText(value));
    return h(
      "select.input",
      { value: text, required },
      [...(text || choices.includes(null) ? [] : [null]), ...choices].map(option),
    );
  }
  if (type === "bool") {
    const answers = [...(text ? [] : [["", ""]]), ["true", "Yes"], ["false", "No"]];
    return h(
      "select.input",
      { value: text, required },
      answers.map(([value, label]) => h("option", { value }, label)),
    );
  }
  if (type === "list" || type === "dict") return h("textarea.input.mono", { value: text, required, rows: 2 });
  if (text.includes("\n")) return h("textarea.input", { value: text, required });
  return h("input.input", { type: type === "date" ? "date" : "text", value: text, required, autocomplete: "off" });
}

function typed({ type, default: fallback }, text) {
  if (!text && fallback === null) return null;
  if (type !== "object") return text;
  try {
    return typedJson(text);
  } catch {
    return text;
  }
}

/** `given` are the values to start from. `values(also)` gives those that differ from their defaults, or are in `also`. */
export function paramFields(params, given = {}) {
  const all = Object.values(params).map((param) => {
    const start = Object.hasOwn(given, param.name) ? given[param.name] : param.default;
    return { param, input: control(param, textOf(start)) };
  });
  const hint = ({ description, type }) => (description ? valueText(description) : HINTS[type]);
  return {
    elements: all.map(({ param, input }) => field(words(param.name), input, hint(param))),
    values(also = {}) {
      const changed = all.filter(
        ({ param, input }) => input.value !== textOf(param.default) || Object.hasOwn(also, param.name),
      );
      return Object.fromEntries(changed.map(({ param, input }) => [param.name, typed(param, input.value)]));
    },
  };
}

// The actions that have happened. Whatever became of their run, a person must see them.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h, keepingFocus } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { button } from "./controls.js";
import { card } from "./layout.js";
import { callEntry } from "./trace.js";

const MORE = 200;

export const madeCount = (total) => `${counted(total, "action")} ${total === 1 ? "was" : "were"} made`;

export const doneList = (calls) =>
  h(
    "ol.done.scroll",
    { "aria-label": "What was done" },
    calls.map((call) => h("li", callEntry(call))),
  );

/** `effects` is the run's, with the first of its actions. Nothing, if it made none. */
export function effectsCard(run, { items, total }, { isLinked = false } = {}) {
  if (!total) return null;
  const body = h("div");
  const draw = (calls) => {
    const more = async () => {
      const next = await api.list(path`/runs/${run.id}/effects`, { offset: calls.length, limit: MORE });
      keepingFocus(body, () => draw([...calls, ...next]));
    };
    const rest = calls.length > 0 && calls.length < total;
    fill(
      body,
      doneList(calls),
      rest && h(".card-foot", `${number(calls.length)} of ${number(total)}`, button("Show more", more)),
    );
  };
  draw(items);
  const areKnown = items.every(({ status }) => status === "succeeded");
  const title = areKnown ? madeCount(total) : `${counted(total, "action")} began`;
  return card(title, items.length > 0 && body, isLinked && h("a.small", { href: to.run(run.id) }, "Its run"));
}

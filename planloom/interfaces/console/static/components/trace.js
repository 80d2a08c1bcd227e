// A run's calls, in the order made and under their steps.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, revealed, spending, valueText } from "../lib/format.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { PAGE_SIZE, facts, meta, moreLinks } from "./layout.js";
import { badge, cutNote, empty, notice, statusBadge, warnings } from "./notices.js";

/** Whole, and with hidden characters written out: a person must see exactly what they agree to. */
export const argumentList = (call) =>
  facts(
    Object.entries(call.arguments).map(([name, value]) => [
      revealed(name),
      h("span.mono", revealed(valueText(value, 2))),
    ]),
  );

/** A line that opens to the call's arguments. */
export function callEntry(call) {
  const gist = Object.values(call.arguments)
    .map((value) => valueText(value).slice(0, 160))
    .join(", ")
    .replace(/\s+/g, " ");
  const summary = h(
    "summary",
    icon("next", "chevron"),
    h("code", h("strong", call.name)),
    h("span.gist", revealed(gist)),
    call.kind === "action" && h("span.badge.info.action", "Action"),
    call.cached && badge(call.kind === "action" ? "Made earlier" : "Cached"),
    call.corrected.length > 0 && badge("Corrected", "info"),
    call.learning?.learned > 0 && badge("Learned", "info"),
    call.status !== "succeeded" &&
      (call.status === "started" ? badge("Outcome unknown", "warn") : statusBadge(call.status)),
    h("span.muted.small.numeric", call.seconds > 0 && duration(call.seconds)),
  );
  const body = h(
    ".stack",
    call.error && notice("bad", null, call.error),
    warnings(call.doubts),
    call.learning && h("p", call.learning.summary),
    h(".scroll.arguments", argumentList(call)),
    cutNote(call, "arguments"),
    meta(
      call.line && `Line ${call.line}`,
      call.kind === "primitive" && spending(call.usage).join(", "),
      h("code", call.id),
    ),
  );
  return h("details.entry", summary, body);
}

function entry(run, call) {
  const review = call.kind === "primitive" && button("Review answers", to.call(run.id, call.id));
  return h(".call", callEntry(call), review);
}

export async function trace(run, query, signal) {
  const found = await api.get(path`/runs/${run.id}/calls`, { offset: query.offset, limit: PAGE_SIZE }, signal);
  if (!found.total)
    return h(".card", empty("runs", "No calls", "The plan made no query, and called no tool or model."));
  const isNewStep = (call, i) => call.step && call.step !== found.items[i - 1]?.step;
  const entries = found.items.map((call, i) => [isNewStep(call, i) && h("h2.trace-step", call.step), entry(run, call)]);
  return [h(".card.trace", entries), moreLinks(to.run(run.id), query, found)];
}

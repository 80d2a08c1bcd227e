// The answers that people have put in a model's place.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when, words } from "../lib/format.js";
import { refresh } from "../lib/router.js";
import { button } from "./controls.js";
import { confirm } from "./dialog.js";
import { PAGE_SIZE, listing, meta, moreLinks } from "./layout.js";
import { empty } from "./notices.js";
import { matched } from "./matches.js";
import { unlessStale } from "./stale.js";
import { cell } from "./table.js";

export function removeButton(correction, label = "Remove the correction") {
  const remove = async () => {
    const isGone = await confirm({
      title: "Remove this correction?",
      text: "Later runs go back to the model's answer.",
      confirm: "Remove",
      action: () => unlessStale(() => api.delete(path`/corrections/${correction.id}`)),
    });
    if (isGone) await refresh();
  };
  return button(label, remove, { kind: "quiet", symbol: "trash", bare: true });
}

const COLUMNS = {
  Input: [
    (each) => [cell(each.input), meta(`${words(each.primitive)}: ${each.instructions}`, each.by, when(each.created))],
    "main most",
  ],
  Answer: [(each) => (each.primitive === "match" ? matched(each.candidate) : cell(each.value)), "main"],
  Change: [(each) => removeButton(each)],
};

export async function correctionsList(query, signal) {
  const found = await api.get("/corrections", { offset: query.offset, limit: PAGE_SIZE }, signal);
  const none = empty(
    "edit",
    "No corrections",
    'To correct a model\'s answer, open its run, then "Trace", then "Review answers".',
  );
  return [
    h(".card.answers", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/notes", query, found),
  ];
}

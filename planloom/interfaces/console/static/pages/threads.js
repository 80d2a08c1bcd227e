// Every thread, the most recently used first.

import { button } from "../components/controls.js";
import { PAGE_SIZE, card, listing, moreLinks, page } from "../components/layout.js";
import { empty, statusBadge } from "../components/notices.js";
import { ownerName } from "../components/share.js";
import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { server } from "../lib/session.js";

const COLUMNS = {
  "First question": [(thread) => h("a", { href: to.thread(thread.id) }, thread.title), "main most"],
  Status: [(thread) => thread.status && statusBadge(thread.status)],
  "Last used": [(thread) => when(thread.updated), "optional"],
};

const SHARED = {
  "First question": [(share) => h("a", { href: to.thread(share.name) }, share.title), "main most"],
  "Shared by": [(share) => ownerName(share.owner)],
  Since: [(share) => when(share.created), "optional"],
};

export async function threadsPage({ query, signal }) {
  const shares = (await api.list("/shares", { kind: "thread" }, signal)).filter(({ owner }) => owner !== server.owner);
  const shared = [...new Map(shares.map((each) => [each.name, each])).values()];
  const found = await api.get("/threads", { offset: query.offset, limit: PAGE_SIZE }, signal);
  const none = empty(
    "threads",
    "No threads yet",
    "Each question starts a thread, and its follow-ups build on what came before.",
  );
  return page(
    {
      title: "Threads",
      about: "Questions, with their follow-ups",
      actions: button("New question", "#/", { kind: "primary", symbol: "add" }),
    },
    h(".card", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/threads", query, found),
    shared.length > 0 && card("Shared with you", listing(SHARED, shared)),
  );
}

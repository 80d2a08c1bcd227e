// The saved plans.

import { button } from "../components/controls.js";
import { PAGE_SIZE, listing, moreLinks, page } from "../components/layout.js";
import { badge, empty } from "../components/notices.js";
import { ownerName } from "../components/share.js";
import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { server } from "../lib/session.js";

const COLUMNS = {
  Plan: [
    ({ name, goal, shared_by }) => [
      h(".row", h("a", { href: to.plan(name) }, name), shared_by !== null && badge(`Shared by ${ownerName(shared_by)}`)),
      h(".muted.small", goal),
    ],
    "main most",
  ],
  Parameters: [(plan) => plan.params.join(", ") || "None"],
  Version: [(plan) => plan.version, "numeric"],
};

export async function plansPage({ query, signal }) {
  const found = await api.get("/plans", { offset: query.offset, limit: PAGE_SIZE }, signal);
  const write = !server.saved_plans_only && button("Write a plan", to.editor(), { kind: "primary", symbol: "code" });
  const none = empty(
    "plans",
    "No saved plans yet",
    "Save the plan behind an answer or a run. It can then be run again from a form, on fresh data.",
  );
  return page(
    { title: "Saved plans", about: "They run by name, with no planner", actions: write },
    h(".card", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/plans", query, found),
  );
}

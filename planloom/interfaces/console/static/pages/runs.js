// Every run, wherever it was started: here, in a terminal, by a schedule or by an assistant.

import { button, tabs } from "../components/controls.js";
import { PAGE_SIZE, listing, meta, moreLinks, page } from "../components/layout.js";
import { empty, statusBadge } from "../components/notices.js";
import { to, withQuery } from "../lib/address.js";
import { api, download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, paramsText, when, words } from "../lib/format.js";
import { server } from "../lib/session.js";
import { requesterOf } from "./request.js";

const FILTERS = [
  "needs_approval",
  "in_doubt",
  "running",
  "interrupted",
  "failed",
  "rejected",
  "cancelled",
  "succeeded",
];

function described(run) {
  const origin =
    (run.name && `${run.name} v${run.version}`) ||
    (run.exploration && "Exploration") ||
    (run.answer_id && "For a question");
  const asker = run.requester !== server.owner && h("strong", `Asked by ${requesterOf(run)}`);
  return [
    h("a", { href: to.run(run.id) }, run.goal || "Untitled plan"),
    meta(asker, h("code", run.id), origin, paramsText(run.params), run.error?.type),
  ];
}

const COLUMNS = {
  Plan: [described, "main most"],
  Status: [(run) => statusBadge(run.status)],
  Took: [(run) => run.status !== "running" && run.requester === server.owner && duration(run.seconds), "numeric optional"],
  Started: [(run) => when(run.created), "optional"],
};

export async function runsPage({ query, signal }) {
  const { status, thread, offset } = query;
  const found = await api.get("/runs", { status, thread, offset, limit: PAGE_SIZE }, signal);
  const tab = (name) => [name ? words(name) : "All", withQuery("#/runs", { status: name, thread }), name === status];
  const none = status
    ? empty("check", "Nothing here", `No run has the status "${words(status)}".`)
    : empty(
        "runs",
        "No runs yet",
        "Ask a question or write a plan. Each run is recorded here, with every call that it made.",
      );
  return page(
    {
      title: thread ? "A thread's runs" : "Runs",
      crumb: thread && ["Thread", to.thread(thread)],
      about: "Wherever they were started: here, in a terminal or by another program",
      actions: [
        server.is_operator && !thread && button("Export the audit", () => download("/audit", {}, "audit.csv")),
        button("Write a plan", to.editor({ thread }), { symbol: "code" }),
      ],
    },
    tabs("Status", [undefined, ...FILTERS].map(tab)),
    h(".card", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/runs", query, found),
  );
}

// The artifacts of the workspace, or of one thread.

import { button } from "../components/controls.js";
import { PAGE_SIZE, listing, moreLinks, page } from "../components/layout.js";
import { empty } from "../components/notices.js";
import { upload } from "../components/upload.js";
import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, when, words } from "../lib/format.js";
import { go } from "../lib/router.js";

const COLUMNS = {
  Artifact: [
    (each) => [
      h("a", { href: to.artifact(each) }, each.title || each.identifier),
      h(".muted", h("code", each.identifier)),
    ],
    "main most",
  ],
  Kind: [(each) => words(each.kind)],
  Rows: [(each) => each.row_count !== null && number(each.row_count), "numeric"],
  Version: [(each) => each.version, "numeric"],
  Stored: [(each) => when(each.created)],
};

export async function artifactsPage({ query, signal }) {
  const { thread, offset } = query;
  const found = await api.get("/artifacts", { thread, offset, limit: PAGE_SIZE }, signal);
  const add = () => upload(thread, (artifact) => go(to.artifact(artifact)));
  const none = empty(
    "table",
    "No artifacts yet",
    "Tables, charts and texts are listed here when a plan stores them, or when you upload or keep one.",
  );
  return page(
    {
      title: thread ? "A thread's artifacts" : "Artifacts",
      crumb: thread && ["Thread", to.thread(thread)],
      about: !thread && "Every plan can read these. An answer's own stay with its thread until you keep them.",
      actions: button("Upload a file", add, { kind: "primary", symbol: "upload" }),
    },
    h(".card", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/artifacts", query, found),
  );
}

// Gives work to other people: shares a saved plan or a thread, takes it back, and downloads a report.

import { path } from "../lib/address.js";
import { api, download } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { server } from "../lib/session.js";
import { button, field } from "./controls.js";
import { dialog } from "./dialog.js";
import { links } from "./layout.js";
import { notice, toast } from "./notices.js";

const CONSEQUENCES = {
  plan: ["info", "They run it with their own rights", "They can read every version, and each gets their own rows."],
  thread: [
    "warn",
    "They will see your rows",
    "They can read its answers, tables and plans, even what their own role hides, and whatever you ask here later.",
  ],
};

export const ownerName = (owner) => owner || "the workspace's operator";
const audienceName = (to) => (to === "everyone" ? "Everyone" : `The role "${to}"`);

/** `kind` is "plan" or "thread". */
export async function share(kind, name) {
  const route = path`/${kind}s/${name}/shares`;
  const { items, audiences } = await api.get("/shares", { kind, name });
  if (!audiences.length) throw new Error("Sharing is turned off on this server.");
  let given = items.filter(({ owner }) => owner === server.owner);
  const list = h("div");
  const takeBack = (to) => async () => {
    await api.delete(route, { to });
    given = given.filter((each) => each.to !== to);
    draw();
    choice.focus();
  };
  const row = ({ to }) => [
    h("span", `${audienceName(to)} has it`),
    button("Take it back", takeBack(to), { kind: "quiet", "aria-label": `Take it back from ${to}` }),
  ];
  const draw = () => fill(list, given.length > 0 && h(".card", links(given.map(row))));
  const choice = h(
    "select.input",
    audiences.map((to) => h("option", { value: to }, audienceName(to))),
  );
  draw();
  const shared = await dialog({
    title: `Share this ${kind}`,
    content: [notice(...CONSEQUENCES[kind]), field("Share with", choice), list],
    confirm: "Share",
    action: () => api.post(route, { to: choice.value }),
  });
  if (shared) toast("good", shared.notice);
}

/** Items for a menu. `kind` is "run" or "answer". */
export const reportItems = (kind, id) =>
  Object.entries({ html: "Report as a page", xlsx: "Report as a workbook" }).map(([format, label]) => [
    label,
    () => download(path`/${kind}s/${id}/report`, { format }, `${id}.${format}`),
  ]);

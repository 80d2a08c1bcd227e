// Picks the run that another is compared with.

import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h, keepingFocus } from "../lib/dom.js";
import { firstLine, paramsText } from "../lib/format.js";
import { go } from "../lib/router.js";
import { button } from "./controls.js";
import { dialog } from "./dialog.js";
import { meta } from "./layout.js";
import { statusBadge } from "./notices.js";

const AT_A_TIME = 100;

function choice(run, checked) {
  const input = h("input", { type: "radio", name: "run", value: run.id, required: true, checked });
  const about = meta(statusBadge(run.status), paramsText(run.params), new Date(run.created).toLocaleString());
  return h("label.check", input, h("span", run.goal || "Untitled plan", about));
}

export async function compare(run) {
  const list = h("fieldset.choices.scroll", { "aria-label": "Show what changed since" });
  const seen = new Set([run.id]);
  let offset = 0;

  async function load() {
    const { items, total } = await api.get("/runs", { offset, limit: AT_A_TIME });
    const others = items.filter(({ id, status }) => !seen.has(id) && status !== "running");
    const isLike = ({ goal, created }) => goal === firstLine(run.plan.goal) && created < run.created;
    const suggested = !offset && (others.find(isLike) ?? others[0]);
    for (const { id } of items) seen.add(id);
    list.append(...others.map((each) => choice(each, each === suggested)));
    offset += items.length;
    keepingFocus(list.parentElement ?? list, () => (older.hidden = offset >= total));
  }

  const older = button("Show older runs", load);
  await load();
  if (!list.firstChild && older.hidden) throw new Error("There is no other run to compare this one with.");
  const picked = dialog({
    title: "Compare runs",
    content: [h("p.muted", "Show what changed since:"), list, h(".row", older)],
    confirm: "Compare",
    isWide: true,
    action: () => list.querySelector(":checked").value,
  });
  list.querySelector(":checked")?.focus();
  const other = await picked;
  if (other) go(to.diff(other, run.id));
}

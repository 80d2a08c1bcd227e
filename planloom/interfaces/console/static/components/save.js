// Saves a plan under a name.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { firstLine } from "../lib/format.js";
import { checkedName } from "../lib/messages.js";
import { go } from "../lib/router.js";
import { field } from "./controls.js";
import { confirm, dialog } from "./dialog.js";
import { toast } from "./notices.js";

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_-]{0,99}$/u;

/** Resolves to whether it was saved, and then shows it. `own` is the name of the saved plan that it came from. */
export async function savePlan(source, own) {
  const input = h("input.input", {
    required: true,
    value: own?.split(":").at(-1) ?? "",
    placeholder: "weekly-sales",
    autocomplete: "off",
  });
  const mayReplace = ({ name, version, goal }) =>
    confirm({
      title: `"${name}" is in use`,
      text: `It is the plan "${firstLine(goal) || name}". This one would take its place as version ${version + 1}, also for whatever runs it by name.`,
      confirm: "Replace it",
    });
  const saved = await dialog({
    title: "Save this plan",
    content: field("Name", input, "A saved plan runs from a form, with no planner."),
    confirm: "Save",
    async action() {
      const name = checkedName(input.value, NAME, 'up to 100 letters, digits, "_" and "-", as in "weekly-sales"');
      const [taken] = name === own ? [] : await api.list("/plans", { name });
      if (taken?.shared_by === null && !(await mayReplace(taken))) throw new Error(`"${name}" is in use. Choose another name.`);
      return api.put(path`/plans/${name}`, { source });
    },
  });
  if (!saved) return false;
  await go(to.plan(saved.name));
  toast("good", `Saved "${saved.name}" as version ${saved.version}.`);
  return true;
}

// Saves a plan under a name.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { field } from "./controls.js";
import { dialog } from "./dialog.js";
import { toast } from "./notices.js";

/** Resolves to whether it was saved, and then shows it. */
export async function savePlan(source, suggested) {
  const name = h("input.input", {
    required: true,
    value: suggested ?? "",
    placeholder: "weekly-sales",
    autocomplete: "off",
  });
  const saved = await dialog({
    title: "Save this plan",
    content: field(
      "Name",
      name,
      "A saved plan runs from a form, with no planner. A name that is in use gets a new version.",
    ),
    confirm: "Save",
    action: () => api.put(path`/plans/${name.value.trim()}`, { source }),
  });
  if (!saved) return false;
  toast("good", `Saved "${saved.name}" as version ${saved.version}.`);
  go(to.plan(saved.name));
  return true;
}

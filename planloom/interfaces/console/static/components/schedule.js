// The dialog that schedules a saved plan.

import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { checkbox, field } from "./controls.js";
import { dialog } from "./dialog.js";
import { paramFields } from "./params.js";

const CRON = "Minute, hour, day of the month, month, day of the week. 0 7 * * MON is Mondays at 7:00.";

export async function schedulePlan(name, params) {
  const { destinations } = await api.get("/schedules", { limit: 0 });
  const text = (value) => h("input.input", { required: true, value, autocomplete: "off", spellcheck: false });
  const [cron, zone] = [text("0 7 * * MON"), text(Intl.DateTimeFormat().resolvedOptions().timeZone)];
  const fields = paramFields(params);
  const boxes = destinations.map((each) => checkbox(each, {}));
  const onlyAlerts = checkbox("Send a run that succeeds only if it raises an alert", {});
  const isChecked = ([, input]) => input.checked;
  const sending = destinations.length
    ? [
        h(
          ".stack.tight",
          { role: "group", "aria-label": "Send to" },
          h("strong", "Send to"),
          boxes.map(([label]) => label),
        ),
        h("p.muted", "Whoever reads a destination sees the rows that you can see."),
        onlyAlerts[0],
      ]
    : h("p.muted", "Nothing will be sent: whoever runs the server has named no destination.");
  const added = await dialog({
    title: `Schedule "${name}"`,
    content: [field("When", cron, CRON), field("Time zone", zone), fields.elements, sending],
    confirm: "Add the schedule",
    action: () =>
      api.post("/schedules", {
        plan: name,
        cron: cron.value,
        timezone: zone.value.trim(),
        params: fields.values(),
        to: destinations.filter((_, i) => isChecked(boxes[i])),
        only_alerts: isChecked(onlyAlerts),
      }),
  });
  if (added) await go(to.schedule(added.id));
}

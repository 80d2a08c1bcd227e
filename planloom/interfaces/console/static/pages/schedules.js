// Schedules: when each is due, how its runs went, and what became of each message.

import { button, field } from "../components/controls.js";
import { confirmDeletion, dialog } from "../components/dialog.js";
import { PAGE_SIZE, card, facts, listing, moreLinks, page, split } from "../components/layout.js";
import { badge, empty, statusBadge } from "../components/notices.js";
import { schedulePlan } from "../components/schedule.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, listed, valueText, words } from "../lib/format.js";
import { go } from "../lib/router.js";

/** As the server gives it, which is in the schedule's zone. */
const at = (iso) => (iso ? h("time", { dateTime: iso, title: iso }, iso.slice(0, 16).replace("T", " ")) : "Never");
const hasFailed = ({ error, status }) => Boolean(error) && status !== "superseded";

function lastRun({ history }) {
  if (!history.length) return h("span.muted", "Not yet");
  const failures = history.flatMap((each) => each.deliveries).filter(hasFailed).length;
  return h(".row", statusBadge(history[0].status), failures > 0 && badge(`${failures} not delivered`, "bad"));
}

const COLUMNS = {
  Plan: [(each) => h("a", { href: to.schedule(each.id) }, each.plan), "main"],
  When: [(each) => [h("code", each.cron), h(".muted", each.timezone)], "optional"],
  Next: [(each) => at(each.next_due), "optional"],
  To: [(each) => listed(each.to), "optional"],
  "Last run": [lastRun],
};

async function choosePlan() {
  const plans = await api.list("/plans");
  if (!plans.length) throw new Error("Only a saved plan can be scheduled. Save one first.");
  const names = h(
    "select.input",
    plans.map(({ name }) => h("option", { value: name }, name)),
  );
  const action = () => api.get(path`/plans/${names.value}`);
  const plan = await dialog({ title: "New schedule", content: field("Saved plan", names), confirm: "Next", action });
  if (plan) await schedulePlan(names.value, plan.params);
}

export async function schedulesPage({ query, signal }) {
  const found = await api.get("/schedules", { offset: query.offset, limit: PAGE_SIZE }, signal);
  const none = empty("clock", "No schedules yet", "Have a saved plan run at set times, and its report sent.");
  return page(
    {
      title: "Schedules",
      about: "Saved plans that run by themselves",
      actions: button("New schedule", choosePlan, { kind: "primary", symbol: "add" }),
    },
    h(".card", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/schedules", query, found),
  );
}

function message(delivery) {
  const { event, destination, status, attempts, error, next_attempt } = delivery;
  const isRetried = status === "pending" && error;
  const retry = isRetried && [" The next is at ", at(next_attempt)];
  const tone = status === "sent" ? "good" : hasFailed(delivery) ? "bad" : "plain";
  return h(
    "div",
    `${words(event)} to ${destination} `,
    badge(isRetried ? "Retrying" : words(status), tone),
    hasFailed(delivery) && h("p.lines.muted", `${error} ${counted(attempts, "attempt")}.`, retry),
  );
}

const HISTORY = {
  Due: [
    ({ due, run_id, missed }) => [
      run_id ? h("a", { href: to.run(run_id) }, at(due)) : at(due),
      missed > 0 && h(".muted", `After ${counted(missed, "missed time")}`),
    ],
  ],
  Run: [({ status, error }) => [statusBadge(status), error && h("p.lines.muted", error)]],
  Messages: [({ deliveries }) => h(".stack.tight", deliveries.map(message)), "main most"],
};

export async function schedulePage({ params: { id }, signal }) {
  const route = path`/schedules/${id}`;
  const schedule = await api.get(route, {}, signal);
  const { plan, version, history } = schedule;
  const remove = async () => {
    const consequence = "Nothing more is started or sent. Its past runs stay.";
    if (await confirmDeletion("this schedule", consequence, () => api.delete(route))) go("#/schedules");
  };
  const named = version ? `${plan} v${version}` : `${plan}, the latest version`;
  const details = [
    ["Plan", h("a", { href: to.plan(plan, { version }) }, named)],
    ["When", h("code", schedule.cron)],
    ["Time zone", schedule.timezone],
    ["Next", at(schedule.next_due)],
    ["Sends to", listed(schedule.to) || "Nobody"],
    schedule.only_alerts && ["Sends", "Only alerts and trouble"],
    ...Object.entries(schedule.params).map(([name, value]) => [name, h("code", valueText(value))]),
  ];
  const none = empty("clock", "It has not run yet", "Each run will be listed here, with what was sent.");
  return page(
    { title: plan, crumb: ["Schedules", "#/schedules"], actions: button("Delete", remove, { symbol: "trash" }) },
    split(
      h(".card", history.length ? listing(HISTORY, history) : none),
      card("Schedule", h(".card-body", facts(details.filter(Boolean)))),
    ),
  );
}

// A saved plan: its steps, a form that runs it, and its versions.

import { diffView } from "../components/code.js";
import { button, form, menu, submit } from "../components/controls.js";
import { confirmDeletion } from "../components/dialog.js";
import { card, links, page, split } from "../components/layout.js";
import { badge } from "../components/notices.js";
import { paramFields } from "../components/params.js";
import { planCard } from "../components/plan.js";
import { schedulePlan } from "../components/schedule.js";
import { ownerName, share } from "../components/share.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/router.js";
import { server } from "../lib/session.js";

export async function planPage({ params: { name }, query, signal }) {
  const route = path`/plans/${name}`;
  const [plan, versions] = await Promise.all([
    api.get(route, { version: query.version }, signal),
    api.list(`${route}/versions`, {}, signal),
  ]);
  const { version } = plan;
  // A name's numbers go on after it is deleted, so the version before may be gone.
  const before = versions.find((each) => each.version < version);
  const earlier = before && (await api.get(route, { version: before.version }, signal));

  const fields = paramFields(plan.params);
  const run = async () => go(to.job((await api.post("/runs", { name, version, params: fields.values() })).id));
  const remove = async () => {
    const consequence = "Every version goes, and whatever runs it by name will fail. Past runs stay.";
    if (await confirmDeletion(`"${name}"`, consequence, () => api.delete(route))) go("#/plans");
  };
  const isOwn = plan.shared_by === null;
  const more = [
    ["Share the plan", () => share("plan", plan.name)],
    ["Delete the plan", remove],
  ];
  const actions = !server.saved_plans_only && [
    button("Schedule", () => schedulePlan(name, plan.params), { symbol: "clock" }),
    button(isOwn ? "Edit" : "Edit a copy", to.editor({ plan: name, version }), { symbol: "edit" }),
    isOwn && menu("Plan options", more, { symbol: "more", bare: true }),
  ];
  const link = (each, i) => [
    h(
      "a",
      {
        href: to.plan(name, { version: each.version }),
        "data-focus": `v${each.version}`,
        "aria-current": each.version === version ? "page" : null,
      },
      `Version ${each.version}`,
    ),
    i === 0 && h("span", "Latest"),
  ];
  const inputs = fields.elements.length ? fields.elements : h("p.muted", "This plan has no parameters.");
  return page(
    {
      title: name,
      crumb: ["Saved plans", "#/plans"],
      about: [
        badge(`v${version}`),
        version < versions[0].version && "An earlier version",
        !isOwn && `Shared by ${ownerName(plan.shared_by)}. It runs with your own rights, on your own rows`,
      ],
      actions,
    },
    split(
      [
        planCard(plan).element,
        earlier &&
          card(`Changes since version ${earlier.version}`, h(".card-body", diffView(earlier.source, plan.source))),
      ],
      [
        card("Run it", form(".card-body.stack", run, inputs, submit("Run", { symbol: "play" }))),
        card("Versions", links(versions.map(link))),
      ],
    ),
  );
}

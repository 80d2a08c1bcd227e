// The first page: a new question, or with no model, how to add one and what works without.

import { composer } from "../components/composer.js";
import { button } from "../components/controls.js";
import { card, links, meta } from "../components/layout.js";
import { empty, noModel, notice } from "../components/notices.js";
import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go } from "../lib/router.js";
import { server } from "../lib/session.js";

const MOST_LISTED = 4;

function reach({ sources, tools }) {
  if (!sources.length && !tools.length) return "No source is connected yet. Upload a file to ask about it.";
  const names = sources.length > MOST_LISTED ? counted(sources.length, "source") : sources.join(", ");
  return h(
    "a",
    { href: "#/catalog" },
    `Connected to ${[names, tools.length && counted(tools.length, "tool")].filter(Boolean).join(" and ")}`,
  );
}

export async function askPage({ signal }) {
  const [plans, waiting] = await Promise.all([
    api.list("/plans", { limit: MOST_LISTED }, signal),
    api.get("/runs", { status: "needs_approval", limit: 0 }, signal),
  ]);
  const write = (kind) => button("Write a plan", to.editor(), { kind, symbol: "code" });
  const saved = plans.map((plan) =>
    h("div", h("a", { href: to.plan(plan.name) }, plan.name), h(".muted.small", plan.goal)),
  );
  const review = h(
    "a",
    { href: "#/runs?status=needs_approval" },
    `${counted(waiting.total, "run")} to approve or reject`,
  );
  const rest = [
    waiting.total > 0 && notice("warn", null, review),
    plans.length > 0 && card("Saved plans", links(saved), write("quiet")),
  ];
  if (!server.model) {
    const start = empty(
      "code",
      "Start with a plan",
      "A plan is one Python file, with its steps in prose. It runs in a sandbox, and every run is recorded.",
      write("primary"),
    );
    return h(
      ".page.narrow",
      h(".stack.welcome", h("h1", "Welcome to Planloom")),
      noModel(),
      !plans.length && h(".card", start),
      rest,
    );
  }
  const box = composer({ label: "Ask a question about your data", onAsked: (job) => go(to.job(job.id)) });
  box.querySelector("textarea").dataset.landing = "";
  return h(
    ".page.narrow",
    h(
      ".stack.welcome",
      h("h1", "What would you like to know?"),
      h("p", "Each answer comes from a plan that you can read, change and run again."),
    ),
    h(".stack.tight", box, h(".row.spread", meta(reach(server)), !plans.length && write("quiet"))),
    rest,
  );
}

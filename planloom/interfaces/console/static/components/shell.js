// The frame around every page: where to go, what waits for a person, who is signed in, and whether the server is there.

import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, fill, focusOn, h, keepingFocus } from "../lib/dom.js";
import { server } from "../lib/session.js";
import { theme, toggleTheme } from "../lib/theme.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { badge } from "./notices.js";

const SECTIONS = [
  ["Ask", "", "ask"],
  ["Threads", "threads", "threads"],
  ["Runs", "runs", "runs"],
  ["Plans", "plans", "plans"],
  ["Schedules", "schedules", "clock"],
  ["Artifacts", "artifacts", "table"],
  ["Catalog", "catalog", "catalog"],
  ["Notes", "notes", "notes"],
];
const POLL_MS = 20_000;
const RECONNECT_MS = 1500;

export const brand = () => [h("img", { src: "/console/icon.svg", alt: "", width: 24, height: 24 }), "Planloom"];

function themeButton(signal) {
  const place = h("span");
  const draw = () => {
    const [label, symbol] = theme() === "dark" ? ["Use the light theme", "sun"] : ["Use the dark theme", "moon"];
    keepingFocus(place, () =>
      fill(place, button(label, toggleTheme, { kind: "quiet", symbol, bare: true, "data-focus": "theme" })),
    );
  };
  addEventListener("planloom:theme", draw, { signal });
  draw();
  return place;
}

function connectionBanner(signal) {
  const banner = h(".offline", { role: "alert" });
  const isBack = () =>
    api.get("/health").then(
      () => true,
      () => false,
    );
  const lost = async () => {
    if (banner.textContent) return;
    banner.textContent = "The connection to the server is lost. Trying again…";
    do await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    while (!signal.aborted && !(await isBack()));
    banner.textContent = "";
    announce("The connection is back.");
    dispatchEvent(new Event("planloom:online"));
  };
  addEventListener("planloom:offline", lost, { signal });
  return banner;
}

/** `onShown(path)` is to be called with each page. All of it stops when `signal` aborts. */
export function shell(signOut, signal) {
  const outlet = h("main");
  const offered = SECTIONS.filter(([, name]) => name === "plans" || !server.saved_plans_only);
  const sections = offered.map(([label, name, symbol]) => h("a", { href: `#/${name}` }, icon(symbol), label));
  const [waiting, recent] = [h(".nav"), h("nav.nav.recent", { "aria-label": "Recent threads" })];
  let current = "/";

  async function update() {
    if (server.saved_plans_only || document.hidden) return;
    const count = async (status) => (await api.get("/runs", { status, limit: 0 }, signal)).total;
    const [threads, approvals, doubts] = await Promise.all([
      api.list("/threads", { limit: 8 }, signal),
      count("needs_approval"),
      count("in_doubt"),
    ]);
    const link = (href, ...content) =>
      h("a", { href, "data-focus": href, "aria-current": href === `#${current}` ? "page" : null }, content);
    const queue = (label, status, total) =>
      total > 0 && link(`#/runs?status=${status}`, icon("alert"), `${label} `, badge(total, "warn"));
    keepingFocus(sidebar, () => {
      fill(waiting, queue("To approve", "needs_approval", approvals), queue("In doubt", "in_doubt", doubts));
      fill(
        recent,
        threads.length > 0 && h(".eyebrow", "Recent"),
        threads.map(({ id, title }) => link(to.thread(id), title)),
      );
    });
  }
  // The banner or the sign-in page says why an update failed, and the next one makes it good.
  const updateQuietly = () => update().catch(() => {});
  const timer = setInterval(updateQuietly, POLL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  document.addEventListener("visibilitychange", updateQuietly, { signal });

  function onShown(path) {
    current = path;
    const section = path.split("/")[1].replace("editor", "plans");
    sections.forEach((link, i) => (link.ariaCurrent = offered[i][1] === section ? "page" : null));
    updateQuietly();
  }

  const who = h(
    ".who",
    h("div", { title: server.name }, server.owner || server.name),
    server.role && h(".muted", { title: server.role }, `Role: ${server.role}`),
    h(".muted", { title: server.model }, server.model ?? "No model"),
  );
  const sidebar = h(
    "header.sidebar",
    h("a.brand", { href: "#/" }, brand()),
    h("nav.nav", { "aria-label": "Sections" }, sections, waiting),
    recent,
    h(
      ".account",
      who,
      themeButton(signal),
      !server.single_sign_on && button("Sign out", signOut, { kind: "quiet", symbol: "leave", bare: true }),
    ),
  );
  const skip = button("Skip to the content", () => focusOn(outlet.querySelector("h1")), { kind: "skip" });
  return { element: h(".shell", skip, sidebar, h("div", connectionBanner(signal), outlet)), outlet, onShown };
}

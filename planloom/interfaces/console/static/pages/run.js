// One run: what it made, what it waits for, its plan, and its trace.

import { compare } from "../components/compare.js";
import { button, menu, tabs } from "../components/controls.js";
import { confirm, confirmDeletion } from "../components/dialog.js";
import { card, facts, links, meta, page, split } from "../components/layout.js";
import { liveView, runningElsewhere } from "../components/live.js";
import { failure, notice, statusBadge } from "../components/notices.js";
import { planCard, ranPlanCard } from "../components/plan.js";
import { runOutcome } from "../components/run.js";
import { savePlan } from "../components/save.js";
import { reportItems } from "../components/share.js";
import { trace } from "../components/trace.js";
import { path, to } from "../lib/address.js";
import { api, download } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { counted, duration, firstLine, number, spending, valueText, when, words } from "../lib/format.js";
import { isActive, jobFinder, sequel, watchHere } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";
import { isRequest, requestPage } from "./request.js";

const FIRST_ACTIONS = 50;

const route = (run, part = "") => path`/runs/${run.id}` + part;

async function cancel(run) {
  await api.post(route(run, "/cancel"));
  await refresh();
}

/** A new intent, where "Edit and run again" amends this one. */
async function runAfresh({ plan, params, thread, cut }) {
  if (cut.includes("params")) throw new Error("Its parameters are too long for the console to send again.");
  const job = await confirm({
    title: "Run it afresh?",
    text: "A new run has today's clock, and knows nothing of this one: it makes every action again.",
    confirm: "Run",
    kind: "primary",
    action: () => api.post("/runs", { source: plan.source, params, thread: thread ?? undefined }),
  });
  if (job) go(to.job(job.id));
}

function actions(run) {
  const remove = async () => {
    const consequence = "Its journal is erased, so it can't be replayed. The artifacts that it made current stay.";
    if (await confirmDeletion("this run", consequence, () => api.delete(route(run)))) go("#/runs");
  };
  const canCancel = ["needs_approval", "interrupted", "in_doubt"].includes(run.status);
  const replay = async () => watchHere(await api.post(route(run, "/replay")));
  const more = [
    !run.exploration && !canCancel && ["Run it afresh", () => runAfresh(run)],
    ["Save the plan", () => savePlan(run.plan.source, run.plan.name)],
    ...reportItems("run", run.id),
    ["Download a bundle", () => download(route(run, "/bundle"), {}, `${run.id}.zip`)],
    canCancel && ["Cancel the run", () => cancel(run)],
    ["Delete the run", remove],
  ];
  return [
    button("Edit and run again", to.editor({ run: run.id }), { symbol: "edit" }),
    !canCancel && button("Replay", replay, { symbol: "replay" }),
    button("Compare", () => compare(run), { symbol: "compare" }),
    menu("Run options", more, { symbol: "more", bare: true }),
  ];
}

function details(run) {
  const params = Object.entries(run.params).map(([name, value]) => [name, h("code", valueText(value))]);
  const verdict = ({ verdict, calls, further, by, role, reason, at }) =>
    h(
      "div",
      `${words(verdict)}: ${counted(calls.length, "action")}`,
      further > 0 && `, and up to ${counted(further, "further call")}`,
      meta(by && `By ${by}`, role && `As ${role}`, when(at)),
      reason && h("p.lines", reason),
    );
  const record = [
    ["Run", h("code", run.id)],
    ["Spent", spending(run.usage).join(", ")],
    ["Clock", h("time", { title: run.now }, run.now.replace("T", " ").replace(/\.\d+/, "").replace(/Z$/, " UTC"))],
    ["Seed", String(run.seed)],
    ["Isolation", run.isolation],
  ];
  return [
    params.length > 0 && card("Parameters", h(".card-body", facts(params))),
    run.decisions.length > 0 && card("Decisions", links(run.decisions.map(verdict))),
    card("Record", h(".card-body", facts(record))),
  ];
}

export async function runPage({ params, query, signal }) {
  const job = (await jobFinder(query.job, signal))(({ run_id }) => run_id === params.id);
  const run = await api.get(path`/runs/${params.id}`, {}, signal);
  if (isRequest(run)) return requestPage(run);
  const effects = await api.get(route(run, "/effects"), { limit: FIRST_ACTIONS }, signal);
  const next = !server.saved_plans_only && (await sequel(job));
  signal.throwIfAborted();
  if (next) return void go(to.thread(run.thread, { job: next.id }), { replace: true });

  const isFull = !server.saved_plans_only;
  const { name, version, goal } = run.plan;
  const saved = name && h("a", { href: to.plan(name, { version }) }, `${name} v${version}`);
  const isLive = isActive(job) || run.status === "running";
  const head = {
    title: firstLine(goal) || "Untitled plan",
    crumb: isFull ? ["Runs", "#/runs"] : ["Plans", "#/plans"],
    about: [
      statusBadge(isLive ? "running" : run.status),
      when(run.created),
      !isLive && duration(run.seconds),
      saved,
      run.amends && h("a", { href: to.run(run.amends) }, "Open the run that it amends"),
      run.thread && h("a", { href: to.thread(run.thread) }, "Open its thread"),
    ],
    actions: !isLive && (isFull ? actions(run) : menu("Report", reportItems("run", run.id), { symbol: "download" })),
  };
  const onEnd = async (ended) => {
    await go(to.run(run.id, { job: ended.id }), { replace: true });
    announce(ended.error?.message ?? words(ended.result.status));
  };
  if (isActive(job)) return page(head, liveView(job, signal, { onEnd }));
  if (isLive) return page(head, split(runningElsewhere(run.id, signal), planCard(run.plan).element));

  const isTrace = query.view === "trace";
  const views = [
    ["Results", to.run(run.id), !isTrace],
    [`Trace (${number(run.call_count)})`, to.run(run.id, { view: "trace" }), isTrace],
  ];
  const notes = [
    job?.error && failure(job.error),
    job?.kind === "replay" &&
      !job.error &&
      notice(
        "good",
        "The replay is identical",
        "Its output and artifacts came out the same, with no tool and no model called.",
      ),
  ];
  const body = isTrace
    ? await trace(run, query, signal)
    : split([notes, runOutcome(run, effects)], [ranPlanCard(run, effects), details(run)]);
  return page(head, isFull && tabs("Views of the run", views), body);
}

// One run: what it made, what it waits for, its plan, and its trace.

import { artifactCard } from "../components/artifact.js";
import { button, field, fold, menu, tabs } from "../components/controls.js";
import { decision, resumeButton } from "../components/decision.js";
import { confirmDeletion, dialog } from "../components/dialog.js";
import { card, facts, links, meta, page, split } from "../components/layout.js";
import { liveView, refreshWhen, workingLine } from "../components/live.js";
import { cutNote, empty, failure, notice, statusBadge, warnings } from "../components/notices.js";
import { planCard, ranPlanCard } from "../components/plan.js";
import { savePlan } from "../components/save.js";
import { trace } from "../components/trace.js";
import { path, to } from "../lib/address.js";
import { api, download } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { counted, duration, firstLine, number, spending, valueText, when, words } from "../lib/format.js";
import { isActive, jobFinder, sequel, watchHere } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";

const MOST_DRAWN = 12;

const route = (run, part = "") => path`/runs/${run.id}` + part;

async function compare(run) {
  const others = (await api.list("/runs", { limit: 100 })).filter(({ id }) => id !== run.id);
  if (!others.length) throw new Error("There is no other run to compare this one with.");
  const like =
    others.find(({ goal, created }) => goal === firstLine(run.plan.goal) && created < run.created) ?? others[0];
  const option = (each) =>
    h("option", { value: each.id }, `${each.goal || each.id} · ${new Date(each.created).toLocaleString()}`);
  const choice = h("select.input", { value: like.id }, others.map(option));
  const other = await dialog({
    title: "Compare runs",
    content: field("Show what changed since", choice),
    confirm: "Compare",
    action: () => choice.value,
  });
  if (other) go(to.diff(other, run.id));
}

async function cancel(run) {
  await api.post(route(run, "/cancel"));
  await refresh();
}

function actions(run) {
  const remove = async () => {
    const consequence = "Its journal is erased, so it can't be replayed. The artifacts that it made current stay.";
    if (await confirmDeletion("this run", consequence, () => api.delete(route(run)))) go("#/runs");
  };
  const canCancel = ["needs_approval", "interrupted", "in_doubt"].includes(run.status);
  const replay = async () => watchHere(await api.post(route(run, "/replay")));
  const more = [
    ["Save the plan", () => savePlan(run.plan.source, run.plan.name)],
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

function stopped(run) {
  const resume = !server.saved_plans_only && h(".row", resumeButton(run));
  if (run.status === "interrupted")
    return notice(
      "warn",
      "This run was interrupted",
      "Resuming continues it from its journal, and repeats no action.",
      resume,
    );
  if (!run.error || run.status === "in_doubt") return decision(run);
  const { type, message, line, traceback } = run.error;
  const details = traceback && fold("Traceback", h("pre", traceback));
  return notice(
    run.status === "failed" ? "bad" : "plain",
    line ? `${type} at line ${line}` : type,
    message,
    details,
    run.status === "failed" && resume,
  );
}

function results(run) {
  const artifacts = Object.values(run.artifacts);
  const rest = artifacts
    .slice(MOST_DRAWN)
    .map((each) => h("a", { href: to.artifact(each) }, each.title || each.identifier));
  const whole = button("Download all of it", () => download(route(run, "/output"), {}, `${run.id}.txt`), {
    kind: "quiet",
  });
  const isCut = run.cut.includes("output");
  const printed = [
    h("pre.output", { tabindex: 0 }, run.output),
    isCut && h(".card-foot", cutNote(run, "output"), whole),
  ];
  return [
    artifacts.slice(0, MOST_DRAWN).map(artifactCard),
    rest.length > 0 && card("More artifacts", links(rest)),
    run.output && card("Output", printed),
    !artifacts.length &&
      !run.output &&
      run.status === "succeeded" &&
      h(
        ".card",
        empty("check", "Done", "The plan printed nothing and stored no artifact. Its calls are in the trace."),
      ),
  ];
}

function details(run) {
  const params = Object.entries(run.params).map(([name, value]) => [name, h("code", valueText(value))]);
  const verdict = ({ verdict, calls, by, reason, at }) =>
    h(
      "div",
      `${words(verdict)}: ${counted(calls.length, "action")}`,
      meta(by && `By ${by}`, when(at)),
      reason && h("p.lines", reason),
    );
  const record = [
    ["Run", h("code", run.id)],
    ["Spent", spending(run.usage).join(", ")],
    ["Clock", run.now],
    ["Seed", String(run.seed)],
    ["Isolation", run.isolation],
  ];
  return [
    params.length > 0 && card("Parameters", h(".card-body", facts(params))),
    run.decisions.length > 0 && card("Decisions", links(run.decisions.map(verdict))),
    card("Record", h(".card-body", facts(record))),
  ];
}

/** A run that another process holds sends no events here, so it is looked at again until it ends. */
function runningElsewhere(run, signal) {
  refreshWhen(async () => (await api.get(route(run), {}, signal)).status !== "running", signal);
  const line = workingLine("Running", () => cancel(run));
  return split(line.element, planCard(run.plan).element);
}

export async function runPage({ params, query, signal }) {
  const job = (await jobFinder(query.job, signal))(({ run_id }) => run_id === params.id);
  const run = await api.get(path`/runs/${params.id}`, {}, signal);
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
      run.thread && h("a", { href: to.thread(run.thread) }, "Open its thread"),
    ],
    actions: isFull && !isLive && actions(run),
  };
  const onEnd = async (ended) => {
    await go(to.run(run.id, { since: query.since, job: ended.id }), { replace: true });
    announce(ended.error?.message ?? words(ended.result.status));
  };
  if (isActive(job)) return page(head, liveView(job, signal, { onEnd }));
  if (isLive) return page(head, runningElsewhere(run, signal));

  const isTrace = query.view === "trace";
  const views = [
    ["Results", to.run(run.id, { since: query.since }), !isTrace],
    [`Trace (${number(run.call_count)})`, to.run(run.id, { since: query.since, view: "trace" }), isTrace],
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
    query.since &&
      notice("info", null, h("a", { href: to.diff(query.since, run.id) }, "See what changed since the earlier run")),
  ];
  const body = isTrace
    ? await trace(run, query, signal)
    : split([notes, stopped(run), warnings(run.warnings), results(run)], [ranPlanCard(run), details(run)]);
  return page(head, isFull && tabs("Views of the run", views), body);
}

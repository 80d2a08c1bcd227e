// Steering: edit a plan's words or its code, or say what should change; see the diff and the problems; run it.
// The address says what is edited. The draft, and any revision in progress, outlive a reload.

import { liveDiff } from "../components/code.js";
import { button, field, form, submit } from "../components/controls.js";
import { dialog } from "../components/dialog.js";
import { fileEditor, stepsEditor } from "../components/editor.js";
import { icon } from "../components/icons.js";
import { card, page } from "../components/layout.js";
import { workingLine } from "../components/live.js";
import { failure, notice } from "../components/notices.js";
import { paramFields } from "../components/params.js";
import { savePlan } from "../components/save.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, fill, h, keepingFocus } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { cancel, resultOf } from "../lib/jobs.js";
import { outline } from "../lib/outline.js";
import { go, refresh } from "../lib/router.js";
import { drafts, server } from "../lib/session.js";

const CHECK_AFTER_MS = 350;
const STARTER = `"""Say hello."""

name = param("name", "world")

# %% Store a greeting
store_table_artifact("greetings", "Greetings", [{"greeting": f"Hello, {name}"}])
`;

/** The plan that the address names, and what goes with it. */
async function subjectOf(query, signal) {
  if (query.run) {
    const run = await api.get(path`/runs/${query.run}`, {}, signal);
    const given = run.cut.includes("params") ? {} : run.params;
    return { title: "Edit the plan", crumb: ["Run", to.run(run.id)], plan: run.plan, thread: run.thread, given };
  }
  if (query.answer) {
    const { plan, thread } = await api.get(path`/answers/${query.answer}`, {}, signal);
    return { title: "Review the plan", crumb: ["Thread", to.thread(thread)], plan, thread };
  }
  if (query.plan) {
    const plan = await api.get(path`/plans/${query.plan}`, { version: query.version }, signal);
    return { title: `Edit ${plan.name}`, crumb: [plan.name, to.plan(plan.name)], plan };
  }
  if (query.written) {
    const { result } = await api.get(path`/jobs/${query.written}`, {}, signal);
    return {
      title: "Save the plan",
      about: "It does the whole job from the sources. Read it, then save it.",
      plan: result,
    };
  }
  return {
    title: "Write a plan",
    crumb: ["Saved plans", "#/plans"],
    plan: { source: STARTER },
    thread: query.thread,
    isNew: true,
  };
}

const proseOf = (plan) => JSON.stringify([plan.goal, plan.steps]);

function codeOf(plan) {
  const { setup, steps } = outline(plan);
  return [setup, ...steps].flatMap(({ code }) => code || []).join("\n");
}

export async function editorPage({ query, signal }) {
  const subject = await subjectOf(query, signal);
  const { thread } = subject;
  const name = location.hash;
  const base = subject.plan.source;
  // One question may have several plans reviewed in turn, and a draft of one must not stand in for the next.
  if (query.answer && drafts.get(name)?.base !== base) drafts.drop(name);
  // `agreed` is the last source whose code was known to follow its words.
  const draft = drafts.get(name) ?? { base, source: base, agreed: base, given: subject.given };
  const keep = (change) => drafts.set(name, Object.assign(draft, change));
  const check = (source = draft.source) => api.post("/check", { source, thread: thread ?? undefined });
  const [first, { plan: agreed }] = await Promise.all([check(), check(draft.agreed)]);

  const [changes, behind, progress] = [h(".card-body"), h(".stack"), h(".stack")];
  const verdict = h(".stack", { role: "status" });
  const inputs = h(".stack.tight", { oninput: () => keep({ given: fields.values() }) });
  let fields = paramFields({});
  let declared;
  let diff;
  let timer;

  function showChecked({ plan, problems }) {
    editor.mark(problems.map(({ line }) => line));
    const list = h(
      "ul",
      problems.map(({ line, message }) => h("li", `Line ${line}: ${message}`)),
    );
    fill(
      verdict,
      problems.length
        ? notice("bad", counted(problems.length, "problem"), list)
        : h(".row.verdict", icon("check"), "The check finds no problems"),
    );
    const isBehind =
      !subject.isNew && plan.goal + plan.steps && proseOf(plan) !== proseOf(agreed) && codeOf(plan) === codeOf(agreed);
    const fix = server.model
      ? h(
          ".row",
          button("Update the code to match", () => revise()),
        )
      : "With no model configured, edit the code too.";
    keepingFocus(side, () =>
      fill(behind, isBehind && notice("warn", null, "The words have changed, and the code has not.", fix)),
    );
    // A question's parameters are the router's to give. A plan that doesn't parse declares none, for the moment.
    if (query.answer || declared === JSON.stringify(plan.params) || (declared && problems.length)) return;
    fields = paramFields(plan.params, draft.given);
    declared = JSON.stringify(plan.params);
    fill(inputs, fields.elements.length > 0 && h(".eyebrow", "Parameters"), fields.elements);
  }

  function showChanges() {
    if (draft.source === base) {
      diff = null;
      return fill(changes, h("p.muted", "Nothing has changed yet."));
    }
    if (!diff) fill(changes, h(".scroll.changes", (diff = liveDiff()).element));
    diff.compare(base, draft.source);
  }

  async function recheck() {
    clearTimeout(timer);
    const { source } = draft;
    const checked = await check();
    if (source === draft.source) showChecked(checked);
  }

  function onChange(source) {
    keep({ source });
    showChanges();
    clearTimeout(timer);
    timer = setTimeout(
      () => signal.aborted || recheck().catch((error) => fill(verdict, failure(error))),
      CHECK_AFTER_MS,
    );
  }

  async function revise(feedback) {
    if (draft.job) return;
    keep({ job: await api.post("/revise", { source: draft.source, feedback, thread: thread ?? undefined }) });
    await awaitRevision();
  }

  async function awaitRevision() {
    fill(progress, workingLine("Revising the plan", () => cancel(draft.job)).element);
    // The revision will replace the source, so an edit made meanwhile would be lost.
    editor.element.inert = true;
    try {
      const { source } = await resultOf(draft.job, signal);
      keep({ source, agreed: source, job: null, feedback: "" });
      await refresh();
      announce("The plan is revised. Read the changes before you run it.");
    } catch (error) {
      if (signal.aborted) return;
      keep({ job: null });
      editor.element.inert = false;
      keepingFocus(side, () => fill(progress, failure(error)));
    }
  }

  async function run() {
    if (draft.job) throw new Error("The plan is being revised. Wait for that, or cancel it.");
    await recheck();
    const { source } = draft;
    if (query.answer)
      return go(to.thread(thread, { job: (await api.post(path`/answers/${query.answer}/continue`, { source })).id }));
    const job = await api.post("/runs", { source, params: fields.values(), thread: thread ?? undefined });
    go(to.job(job.id, { since: query.run }));
  }

  async function save() {
    if (await savePlan(draft.source, subject.plan.name)) drafts.drop(name);
  }

  async function startOver() {
    const content = h("p.muted", "The plan goes back to what it was when you opened it.");
    if (
      await dialog({
        title: "Discard your changes?",
        content,
        confirm: "Discard",
        kind: "danger",
        action: () => drafts.drop(name),
      })
    )
      await refresh();
  }

  async function switchView() {
    keep({ asFile: !draft.asFile });
    await refresh();
  }

  const editor = (draft.asFile ? fileEditor : stepsEditor)(first.plan, onChange, {
    showCode: subject.isNew || !server.model,
  });
  const wish = h("textarea.input", {
    rows: 2,
    required: true,
    "data-focus": "wish",
    value: draft.feedback ?? "",
    oninput: () => keep({ feedback: wish.value }),
  });
  const feedback = form(
    ".card.card-body.stack.tight",
    () => revise(wish.value),
    field("Or say what should change", wish),
    h(".row.end", submit("Revise", { kind: "" })),
  );
  const isToSave = Boolean(query.written);
  const choices = h(
    ".row.end",
    button("Save as…", save, { kind: isToSave ? "primary" : "", symbol: "plans" }),
    submit("Run", { kind: isToSave ? "" : "primary", symbol: "play" }),
  );
  const side = h(
    ".stack",
    form(".card.card-body.stack", run, verdict, behind, inputs, choices),
    server.model && feedback,
    progress,
    card("Changes", changes, button("Discard", startOver, { kind: "quiet" })),
  );
  showChecked(first);
  showChanges();
  if (draft.job) awaitRevision();
  const view = button(draft.asFile ? "Edit as steps" : "Edit as one file", switchView, {
    kind: "quiet",
    symbol: "code",
    "data-focus": "view",
  });
  return page(subject, h(".split.even", card("Plan", editor.element, view), side));
}

// Steering: edit a plan's words or its code, or say what should change; see the diff and the problems; run it.
// The address says what is edited. The draft, and any revision in progress, outlive a reload.

import { liveDiff } from "../components/code.js";
import { button, field, form, submit } from "../components/controls.js";
import { confirm } from "../components/dialog.js";
import { fileEditor, stepsEditor } from "../components/editor.js";
import { icon } from "../components/icons.js";
import { card, page } from "../components/layout.js";
import { workingLine } from "../components/live.js";
import { failure, notice } from "../components/notices.js";
import { paramFields } from "../components/params.js";
import { savePlan } from "../components/save.js";
import { unlessStale } from "../components/stale.js";
import { api } from "../lib/api.js";
import { announce, fill, h, keepingFocus } from "../lib/dom.js";
import { editOf, wordsAhead } from "../lib/edits.js";
import { counted, listed } from "../lib/format.js";
import { cancel, resultOf } from "../lib/jobs.js";
import { forThePage } from "../lib/messages.js";
import { refresh } from "../lib/router.js";
import { server } from "../lib/session.js";
import { subjectOf } from "../lib/subjects.js";

const CHECK_AFTER_MS = 350;

export async function editorPage({ query, signal }) {
  const subject = await subjectOf(query, signal);
  if (!subject) return;
  const { thread, error } = subject;
  const base = subject.plan.source;
  const { draft, keep, drop } = editOf(subject.id, base);
  const isRestored = !subject.isNew && (draft.source !== base || Boolean(draft.given));
  const check = (source = draft.source) => api.post("/check", { source, thread: thread ?? undefined });
  const [first, { plan: agreed }] = await Promise.all([check(), check(draft.agreed)]);

  const [changes, behind, progress] = [h(".card-body"), h(".stack"), h(".stack")];
  const verdict = h(".stack", { role: "status" });
  const inputs = h(".stack.tight", { oninput: () => keep({ given: fields.values() }) });
  let fields = paramFields({});
  let declared;
  let diff;
  let timer;

  const lineLink = (line) => button(`Line ${line}`, () => editor.reveal(line), { kind: "link" });
  // A plan that doesn't parse has no steps to compare, for the moment.
  const aheadIn = ({ plan }) => (subject.isNew || !(plan.goal + plan.steps) ? [] : wordsAhead(plan, agreed));
  const aheadText = (parts) => `The words have changed, and the code has not, in ${listed(parts)}.`;

  function showChecked(checked) {
    const { plan, problems } = checked;
    // The run's error is of the plan as it was. Its line means nothing once that has changed.
    const failed = draft.source === base && error;
    editor.mark([...problems.map(({ line }) => line), failed?.line]);
    const list = h(
      "ul",
      problems.map(({ line, message }) => h("li", lineLink(line), `: ${forThePage(message)}`)),
    );
    const where = failed?.line ? [lineLink(failed.line), ": "] : [];
    const ahead = aheadIn(checked);
    const fix = server.model
      ? h(
          ".row",
          button("Update the code to match", () => revise()),
        )
      : "With no model configured, edit the code too.";
    keepingFocus(side, () => {
      fill(
        verdict,
        error &&
          notice(
            failed ? "bad" : "plain",
            `The run failed with ${error.type}`,
            h("div", where, forThePage(error.message)),
          ),
        problems.length > 0 && notice("bad", counted(problems.length, "problem"), list),
        !problems.length && !failed && h(".row.verdict", icon("check"), "The check finds no problems"),
      );
      fill(behind, ahead.length > 0 && notice("warn", null, aheadText(ahead), fix));
    });
    // A plan that doesn't parse declares no parameters, for the moment.
    if (subject.isReview || declared === JSON.stringify(plan.params) || (declared && problems.length)) return;
    fields = paramFields(plan.params, draft.given ?? givenTo(plan));
    declared = JSON.stringify(plan.params);
    fill(inputs, fields.elements.length > 0 && h(".eyebrow", "Parameters"), fields.elements);
  }

  /** The run's own values. One that was only the default gives way to a default that has been edited. */
  function givenTo(plan) {
    const isChosen = ([name, value]) => JSON.stringify(value) !== JSON.stringify(subject.plan.params[name]?.default);
    return Object.fromEntries(
      Object.entries(subject.given ?? {}).filter((each) => plan.params[each[0]] && isChosen(each)),
    );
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
    return checked;
  }

  function onChange(source) {
    keep({ source });
    showChanges();
    clearTimeout(timer);
    timer = setTimeout(
      () => signal.aborted || recheck().catch((refusal) => fill(verdict, failure(refusal))),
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
    } catch (refusal) {
      if (signal.aborted) return;
      keep({ job: null });
      editor.element.inert = false;
      keepingFocus(side, () => fill(progress, failure(refusal)));
    }
  }

  async function run() {
    if (draft.job) throw new Error("The plan is being revised. Wait for that, or cancel it.");
    const { source } = draft;
    const checked = await recheck();
    if (checked.problems.length)
      throw new Error(`Fix the ${checked.problems.length > 1 ? "problems" : "problem"} above first.`);
    const ahead = aheadIn(checked);
    const text = `${aheadText(ahead)} Only the code runs, so the result will not follow the new words.`;
    if (ahead.length && !(await confirm({ title: "Run the code as it is?", text, confirm: "Run it anyway" }))) return;
    // An amendment keeps each value that isn't sent, so one that is put back to its default must be.
    const params = fields.values(givenTo(checked.plan));
    await unlessStale(
      () => subject.start(source, params).then(drop),
      async () => subject.isReview,
    );
  }

  async function save() {
    if (await savePlan(draft.source, subject.plan.name)) drop();
  }

  async function startOver() {
    const text = "The plan and its parameters go back to what they were.";
    if (await confirm({ title: "Discard your changes?", text, confirm: "Discard", action: drop })) await refresh();
  }

  async function switchView() {
    keep({ asFile: !draft.asFile });
    await refresh();
  }

  const editor = (draft.asFile ? fileEditor : stepsEditor)(first.plan, onChange, {
    showCode: subject.isNew || !server.model,
    failedLine: draft.source === base && error?.line,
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
  const { isToSave } = subject;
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
  const restored =
    isRestored &&
    notice(
      "plain",
      null,
      "This has changes of yours that have not been run.",
      h(".row", button("Start again from the original", startOver)),
    );
  return page(subject, restored, h(".split.even", card("Plan", editor.element, view), side));
}

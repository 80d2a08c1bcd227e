// What a stopped run needs from a person: an approval, or the truth about an action in doubt.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, listed, typedJson, when } from "../lib/format.js";
import { continueQuestion, isActive, watchHere } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";
import { button, field } from "./controls.js";
import { dialog } from "./dialog.js";
import { doneList } from "./effects.js";
import { card, meta } from "./layout.js";
import { cutNote, deferred, notice } from "./notices.js";
import { unlessStale } from "./stale.js";
import { argumentList } from "./trace.js";

const MOST_CALLS = 200;

function actionList(calls) {
  const item = (call) =>
    h(
      "li",
      h(".row.spread", h("code", h("strong", call.name)), meta(call.step, `line ${call.line}`)),
      argumentList(call),
      cutNote(call, "arguments"),
    );
  return h("ol.actions.scroll", { tabindex: 0, "aria-label": "Actions" }, calls.map(item));
}

const panel = (title, content, remark, ...choices) =>
  h(
    "section.card.decision",
    { "aria-label": title },
    h(".card-head", h("h2", title)),
    content,
    h(".card-foot", h("span", remark), h(".row", choices)),
  );

const waits = ({ length }) => `${counted(length, "action")} ${length === 1 ? "waits" : "wait"}`;

const waitingFor = ({ status, pending }) => JSON.stringify([status, pending.map((call) => call.id)]);

/** Gives undefined, and draws the page again, if someone has decided on the run since it was shown. */
function send(run, verb, body) {
  const hasMoved = async () =>
    (await api.list("/jobs", { run: run.id })).some(isActive) ||
    waitingFor(await api.get(path`/runs/${run.id}`)) !== waitingFor(run);
  return unlessStale(() => api.post(path`/runs/${run.id}/${verb}`, body), hasMoved);
}

async function decide(run, verb, body) {
  const job = await send(run, verb, body);
  if (job) await watchHere(job);
}

/** By this run, and by those that it repairs or amends: approving the same thing in other words would do it twice. */
function alreadyDone({ done, cut }) {
  const more = cut.includes("done") && h(".card-foot", "There are more, in the traces of the runs that made them.");
  return done.length > 0 && card(`Already done: ${counted(done.length, "action")}`, [doneList(done), more]);
}

function fetchedNote({ fetched }) {
  const reads = Object.entries(fetched).map(([name, at]) => [h("code", name), " ", when(at)]);
  return (
    reads.length > 0 &&
    h(
      ".card-foot",
      meta(
        "Based on data that is not fetched again:",
        reads.map((each) => h("span", each)),
      ),
    )
  );
}

/** The rest of a requester's pending actions: a second person must approve them. */
function forOthers(calls, ...choices) {
  const roles = listed([...new Set(calls.map((call) => `"${call.approver}"`))]);
  return panel(
    `${waits(calls)} for a second person`,
    actionList(calls),
    `Someone else must approve, in the role ${roles}. They find it in their own console.`,
    choices,
  );
}

async function afterRejection(run) {
  const job = run.answer_id && (await continueQuestion(run.answer_id));
  await (job ? go(to.thread(run.thread, { job: job.id }), { replace: true }) : refresh());
}

/** Another owner's run holds only the actions that are this person's to approve. */
export function approval(run, { post = send, onApproved = watchHere, onRejected = afterRejection } = {}) {
  const isForOthers = (call) => call.approver && run.requester === server.owner;
  const [theirs, others] = [run.pending.filter((call) => !isForOthers(call)), run.pending.filter(isForOthers)];
  const calls = run.pending.map((call) => call.id);
  const reject = async () => {
    const reason = h("textarea.input", { rows: 2 });
    const rejected = await dialog({
      title: `Reject ${counted(calls.length, "action")}?`,
      content: field(
        "Reason (optional)",
        reason,
        run.answer_id ? "The planner reads it, and may propose something else." : "It is kept with the run.",
      ),
      confirm: "Reject",
      kind: "danger",
      action: () => post(run, "reject", { calls, reason: reason.value.trim() || undefined }),
    });
    if (rejected?.id) await onRejected(run);
  };
  if (others.length && !theirs.length) return [alreadyDone(run), forOthers(others, button("Reject", reject))];
  const further = h("input.input", { type: "number", min: 0, max: 1_000_000, step: 1, placeholder: "0" });
  const approve = async () => {
    const job = further.reportValidity() && (await post(run, "approve", { calls, further: Number(further.value) }));
    if (job) await onApproved(job);
  };
  const names = listed([...new Set(theirs.map((call) => call.name))]);
  const allowance = h("label.further", "Also allow up to", further, `further calls of ${names} in this run, unseen`);
  return [
    alreadyDone(run),
    panel(
      `${waits(theirs)} for your approval`,
      [actionList(theirs), fetchedNote(run), h(".card-foot", allowance)],
      "Any other call will ask again.",
      button("Reject", reject),
      button(`Approve ${counted(theirs.length, "action")}`, approve, { kind: "primary", symbol: "check" }),
    ),
    others.length > 0 && forOthers(others),
  ];
}

function doubt(run) {
  const unknown = async () => {
    // A run stops inside the action, so it is near the end of the trace.
    const offset = Math.max(0, run.call_count - MOST_CALLS);
    const calls = await api.list(path`/runs/${run.id}/calls`, { offset, limit: MOST_CALLS });
    return actionList(calls.filter((call) => call.status === "started"));
  };
  const happened = () => {
    const result = h("textarea.input.mono", { rows: 2 });
    return dialog({
      title: "Record that it happened",
      content: field(
        "What it returned, as JSON (optional)",
        result,
        "The plan continues with this value. The call is not made again.",
      ),
      confirm: "Record and continue",
      action: () =>
        decide(run, "resolve", { happened: true, result: result.value.trim() ? typedJson(result.value) : undefined }),
    });
  };
  return panel(
    "An action may or may not have happened",
    deferred(unknown),
    "The run stopped inside this call. Look in the other system first.",
    button("It didn't happen: make the call", () => decide(run, "resolve", { happened: false })),
    button("It happened", happened),
  );
}

export const resumeButton = (run) => button("Resume", () => decide(run, "resume"), { symbol: "play" });

/** Nothing, if the run waits for no one. */
export function decision(run) {
  const ask = { needs_approval: approval, in_doubt: doubt }[run.status];
  if (ask && server.saved_plans_only)
    return notice("warn", "This run waits for a person", "Someone with a full key must decide on its actions.");
  return ask?.(run);
}

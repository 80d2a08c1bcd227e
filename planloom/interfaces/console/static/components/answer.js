// One turn of a thread: the answer with its tables and charts in place, beside the plan that it came from.

import { path, to, withQuery } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { editOf } from "../lib/edits.js";
import { counted, duration, spending } from "../lib/format.js";
import { isFree, watchHere } from "../lib/jobs.js";
import { markdown, preload } from "../lib/markdown.js";
import { forThePage } from "../lib/messages.js";
import { GRACE_MS } from "../lib/render.js";
import { go, refresh } from "../lib/router.js";
import { amendedNotice, assumptionsCard, changesNotice } from "./amendments.js";
import { artifactCard } from "./artifact.js";
import { button } from "./controls.js";
import { decision } from "./decision.js";
import { confirm } from "./dialog.js";
import { effectsCard } from "./effects.js";
import { priceOf } from "./estimate.js";
import { card, links, meta, split } from "./layout.js";
import { runningElsewhere } from "./live.js";
import { alerts, badge, cutNote, notice, statusBadge, warnings } from "./notices.js";
import { planCard, ranPlanCard } from "./plan.js";
import { errorTitle } from "./run.js";
import { unlessStale } from "./stale.js";

const LONG_QUESTION = 200;
const RUN_ENDINGS = {
  succeeded: "succeeded",
  failed: "failed",
  rejected: "was rejected",
  cancelled: "was cancelled",
  interrupted: "was interrupted",
};

export function turn({ question, answer, run }, content, options) {
  const heading = h("h2.question", { class: question.length > LONG_QUESTION ? "long" : "" }, question);
  return h(
    "article.turn",
    h("header.row.spread", h(".row", heading, (answer ?? run)?.amends && badge("Amendment", "info")), options),
    content,
  );
}

/** `source` is the plan that was on the screen, so that no other can run in its place. */
function resume(answer, source) {
  return async () => {
    const job = await unlessStale(() => api.post(path`/answers/${answer.id}/continue`, { source }));
    if (job) await watchHere(job);
  };
}

function cancelButton(answer) {
  const cancel = async () => {
    await api.post(path`/answers/${answer.id}/cancel`);
    await refresh();
  };
  return button("Cancel the question", cancel, { kind: "quiet" });
}

function review(answer) {
  const { draft, drop } = editOf(`review ${answer.id}`, answer.plan.source);
  const isEdited = draft.source !== draft.base;
  const run = async () => {
    const text = "You changed this plan in the editor. The plan on this page doesn't have those changes.";
    if (isEdited && !(await confirm({ title: "Run it without your edit?", text, confirm: "Discard my edit and run" })))
      return;
    await resume(answer, answer.plan.source)();
    drop();
  };
  const choices = h(
    ".row",
    button("Run the plan", run, { kind: isEdited ? "" : "primary", symbol: "play" }),
    button(isEdited ? "Open your edit" : "Edit it first", to.editor({ review: answer.id }), {
      kind: isEdited ? "primary" : "",
      symbol: "edit",
    }),
    cancelButton(answer),
  );
  const text = answer.runs.length
    ? "The planner has written another plan, below. It is ready for review."
    : answer.text;
  if (isEdited) return notice("warn", "You have an edit that has not run", "The plan below is without it.", choices);
  return notice("info", null, text, priceOf(answer), choices);
}

function prose(answer, cited, onRedraw) {
  const embed = (identifier) => {
    cited.add(identifier);
    const isKnown = Object.hasOwn(answer.artifacts, identifier);
    return isKnown
      ? artifactCard(answer.artifacts[identifier])
      : h("span.nothing", `(there is no artifact "${identifier}")`);
  };
  return [markdown(answer.text, embed, onRedraw), cutNote(answer, "text")];
}

function outcome(answer, cited, onRedraw, signal) {
  const run = answer.runs.at(-1);
  const onward = (label) => button(label, resume(answer), { kind: "primary", symbol: "play" });
  switch (answer.status) {
    case "answered":
      return prose(answer, cited, onRedraw);
    case "needs_clarification":
      return notice("info", "A question for you", prose(answer, cited, onRedraw));
    case "needs_review":
      return review(answer);
    case "needs_approval":
      if (isFree(answer))
        return notice(
          "info",
          null,
          `Its run no longer waits for anyone${run ? `: it ${RUN_ENDINGS[run.status]}` : ""}.`,
          h(".row", onward("Continue the question"), cancelButton(answer)),
        );
      if (run.status === "running") return runningElsewhere(run.id, signal);
      return [
        warnings(run.warnings.filter((each) => !answer.warnings.includes(each))),
        decision(run),
        h(".row.end", cancelButton(answer)),
      ];
    default:
      if (answer.interrupted)
        return notice("warn", null, "The question was interrupted.", h(".row", onward("Continue the question")));
      return notice("bad", "No answer", forThePage(answer.text));
  }
}

function plan(answer, runs, isAmended) {
  const run = answer.runs.at(-1);
  if (answer.status === "needs_review") return planCard(answer.plan).element;
  const edit = (subject) => !isAmended && button("Edit", to.editor(subject), { kind: "quiet", symbol: "edit" });
  if (run?.plan.source !== answer.plan.source)
    return planCard(answer.plan, { actions: edit({ answer: answer.id }) }).element;
  const standalone = async () => go(to.job((await api.post(path`/answers/${answer.id}/plan`)).id));
  return ranPlanCard(run, runs.find(({ id }) => id === run.id)?.effects, {
    actions: [
      edit({ run: run.id }),
      !isAmended &&
        answer.status === "answered" &&
        run.status === "succeeded" &&
        button("Save", standalone, { kind: "quiet", symbol: "plans" }),
    ],
    foot: [meta(statusBadge(run.status), duration(run.seconds)), h("a", { href: to.run(run.id) }, "Open the run")],
  });
}

/** The artifacts that the text doesn't show. With none, an empty placeholder. */
function alsoStored(answer, cited) {
  const others = Object.values(answer.artifacts).filter(({ identifier }) => !cited.has(identifier));
  const row = (each) => [h("a", { href: to.artifact(each) }, each.title || each.identifier), h("span", each.kind)];
  return others.length > 0 ? card("Also stored", links(others.map(row))) : h("div", { hidden: true });
}

/** Gives the server a moment to parse these answers, so that they are seldom drawn as plain text first. */
export function preloadAnswers(answers) {
  const texts = answers.filter(({ status }) => ["answered", "needs_clarification"].includes(status));
  const grace = new Promise((resolve) => setTimeout(resolve, GRACE_MS));
  return Promise.race([Promise.all(texts.map(({ text }) => preload(text))), grace]);
}

/** What a question's runs did. A failure that the planner went on to repair, and that did nothing, is only listed. */
export function runsOfQuestion(runs, answer) {
  // An approval lists all that was done, and a failed amendment's text gives its error.
  const isListed = answer?.pending.length > 0;
  const isSaid = answer?.amends && answer.status === "failed";
  return runs
    .filter(({ status, exploration }) => status !== "running" && !exploration)
    .map((run) => [
      !isListed && effectsCard(run, run.effects, { isLinked: true }),
      run.status === "failed" &&
        !isSaid &&
        (answer?.status !== "answered" || run.effects.total > 0) &&
        notice(
          "bad",
          `A plan failed: ${errorTitle(run.error)}`,
          forThePage(run.error.message),
          h("a", { href: to.run(run.id) }, "Open the failed run"),
        ),
    ]);
}

function viewsCard({ views }) {
  const row = (name) => h("a", { href: withQuery("#/catalog", { find: `views.${name}` }) }, h("code", `views.${name}`));
  return views.length > 0 && card("Views used", links(views.map(row)));
}

function runList(runs) {
  let count = 0;
  const row = (run) => {
    const link = h("a", { href: to.run(run.id) }, run.exploration ? "A look at the data" : `Run ${++count}`);
    const { total } = run.effects;
    return [
      h("div", link, meta(run.error && errorTitle(run.error), total > 0 && counted(total, "action"))),
      statusBadge(run.status),
    ];
  };
  return card("Runs", links(runs.map(row)));
}

/** `runs` are all of the question's, as its thread lists them: with their effects, and with the explorations. */
export function answerView({ answer, runs, isAmended }, signal) {
  const cited = new Set();
  const main = outcome(answer, cited, () => others.replaceWith(alsoStored(answer, cited)), signal);
  const others = alsoStored(answer, cited);
  const isAnswered = answer.status === "answered";
  const last = answer.runs.at(-1);
  const isOnPlanCard = ({ id }) =>
    answer.status !== "needs_review" && id === last?.id && last.plan.source === answer.plan.source;
  const side = [
    !isAmended && assumptionsCard(answer),
    answer.plan && plan(answer, runs, isAmended),
    viewsCard(answer),
    !runs.every(isOnPlanCard) && runList(runs),
  ].filter(Boolean);
  const history = runsOfQuestion(runs, answer);
  const pair = isAnswered && last?.amends && [last.amends, last.id];
  const changes = changesNotice(answer, pair);
  const view = split(
    [
      isAmended && isAnswered && amendedNotice(),
      changes,
      answer.runs.slice(-1).map(alerts),
      warnings(answer.warnings),
      isAnswered ? [main, history] : [history, main],
      meta(spending(answer.usage)),
    ],
    side.length > 0 && [side, others],
  );
  if (answer.status === "needs_review") view.className = "stack review";
  return view;
}

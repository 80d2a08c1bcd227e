// A thread: its questions and answers, every run made in it, the one being worked on, and a box for the next.

import { amendedNotice } from "../components/amendments.js";
import { answerView, preloadAnswers, runsOfQuestion, turn } from "../components/answer.js";
import { composer } from "../components/composer.js";
import { button, menu } from "../components/controls.js";
import { confirm, confirmDeletion } from "../components/dialog.js";
import { meta, moreLinks, split } from "../components/layout.js";
import { liveView, refreshWhen, runningElsewhere, workingLine } from "../components/live.js";
import { deferred, failure, noModel, notice, statusBadge } from "../components/notices.js";
import { ranPlanCard } from "../components/plan.js";
import { runOutcome } from "../components/run.js";
import { reportItems, share } from "../components/share.js";
import { path, to, withQuery } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { number, paramsText, when, words } from "../lib/format.js";
import { isActive, jobFinder, sequel, watchHere } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";
import { sharedThreadPage } from "./shared-thread.js";

const TURNS = 20;
const UNSETTLED = ["needs_approval", "needs_review", "in_doubt", "running"];
const WAITING = { needs_approval: "Actions wait for your approval", needs_review: "A plan waits for your review" };

function options(thread) {
  const remove = async () => {
    const consequence = "Its answers, runs and artifacts go with it. What was kept for the workspace stays.";
    if (await confirmDeletion("this thread", consequence, () => api.delete(path`/threads/${thread}`))) go("#/threads");
  };
  const items = [
    ["Share the thread", () => share("thread", thread)],
    ["Its runs", withQuery("#/runs", { thread })],
    ["Its artifacts", withQuery("#/artifacts", { thread })],
    ["Delete the thread", remove],
  ];
  return menu("Thread options", items, { kind: "quiet", symbol: "more", bare: true });
}

const report = ({ id, answer }) =>
  menu("Report", reportItems(answer ? "answer" : "run", id), { kind: "quiet", symbol: "download", bare: true });

/** Oldest first, each `{id, question, answer, runs}`. A run that was for no question is a turn with only its `run`. */
function turnsOf(thread) {
  const isAmended = ({ id }) => [...thread.answers, ...thread.runs].some(({ amends }) => amends === id);
  const isFor = (id, run) => id && run.turn === id && (run.answer_id === id || run.exploration);
  const after = (id) =>
    thread.runs
      .filter((run) => run.turn === id && !isFor(id, run))
      .map((run) => ({
        id: run.id,
        question: run.goal || "Untitled plan",
        run,
        runs: [run],
        isAmended: isAmended(run),
      }));
  const asked = [...thread.answers, ...thread.answering].map((each) => {
    const runs = thread.runs.filter((run) => isFor(each.id, run));
    return [
      { id: each.id, question: each.question, answer: each.status && each, runs, isAmended: isAmended(each) },
      after(each.id),
    ];
  });
  return [after(null), asked].flat(Infinity);
}

// A plan that is being written, or a run that is being replayed, has a page of its own.
const isAtWork = (job) => isActive(job) && !["plan", "plan_from", "revise", "replay"].includes(job.kind);
const isAbout = (job, { id, runs }) => id === job.answer_id || runs.some((run) => run.id === job.run_id);

/** A question that another process holds sends no events here, so the thread is looked at again until it ends. */
function answeredElsewhere(thread, id, signal) {
  const isOver = async () =>
    !(await api.get(path`/threads/${thread.id}`, { limit: 1 }, signal)).answering.some((open) => open.id === id);
  refreshWhen(isOver, signal);
  return workingLine("It is being answered", () => api.post(path`/answers/${id}/cancel`)).element;
}

function runView({ run: { id, status, params, created, effects }, isAmended }, signal) {
  const whole = async () => {
    const run = await api.get(path`/runs/${id}`);
    const edit = !isAmended && button("Edit", to.editor({ run: id }), { kind: "quiet", symbol: "edit" });
    return split(
      [isAmended && amendedNotice(), runOutcome(run, effects)],
      ranPlanCard(run, effects, { actions: edit }),
    );
  };
  return [
    meta(statusBadge(status), paramsText(params), when(created), h("a", { href: to.run(id) }, "Open the run")),
    status === "running" ? runningElsewhere(id, signal) : deferred(whole),
  ];
}

/** A new question withdraws whatever waits. The server is asked, since that may have begun after the page was drawn. */
async function mayAsk(thread) {
  const { status, answers } = await api.get(path`/threads/${thread}`, { limit: 1 });
  const title = WAITING[status] ?? WAITING[answers[0]?.status];
  const text = "A new question withdraws that, and it will not run. What has already happened stays.";
  return !title || confirm({ title, text, confirm: "Withdraw it and ask" });
}

// The turns on the screen that have ended, by all that they show. They are kept when the thread is drawn again, so
// that their tables are not loaded afresh, which would move everything below them.
let drawn = new Map();

export async function threadPage({ params, query, signal }) {
  const find = await jobFinder(query.job, signal);
  const thread = await api.get(path`/threads/${params.id}`, { offset: query.offset, limit: TURNS }, signal);
  const turns = turnsOf(thread);
  const job = find((each) => isAtWork(each) && turns.some((one) => isAbout(each, one)));
  const [next] = await Promise.all([sequel(job), preloadAnswers(thread.answers)]);
  signal.throwIfAborted();
  if (thread.shared_by !== null) return sharedThreadPage(thread, turns, { offset: query.offset }, TURNS);
  if (next) return void watchHere(next);

  const onEnd = async (ended) => {
    // With the job in the address, its failure is shown and its question is resumed.
    await watchHere(ended);
    if (ended.result?.question) announce(words(ended.result.status));
  };
  const isWorking = isAtWork(job);
  // A question that was accepted a moment ago has no id in its job yet, and may not be in the thread.
  const isNew = isWorking && !job.answer_id && !job.run_id;
  const isSubject = (each) => (isNew ? each.id === thread.answering.at(-1)?.id : isAbout(job, each));
  const subject = isWorking && turns.find(isSubject);
  // Until it has begun, a decision could still overtake it, and make the actions that it was meant to replace.
  const isReplacing = isWorking && !subject && ["ask", "amend"].includes(job.kind);

  function content(each) {
    if (each === subject) return [liveView(job, signal, { onEnd }), runsOfQuestion(each.runs)];
    if (isReplacing && (each.answer ?? each.run)?.status in WAITING)
      return notice("plain", null, "This waits until the work below has begun, which may withdraw it.");
    if (each.run) return runView(each, signal);
    return each.answer ? answerView(each, signal) : answeredElsewhere(thread, each.id, signal);
  }

  const label = thread.answers.at(-1)?.status === "needs_clarification" ? "Your reply" : "Ask a follow-up";
  const hidden = thread.run_count - thread.runs.length;
  const all = h("a", { href: withQuery("#/runs", { thread: thread.id }) }, "See all of its runs");

  return () => {
    const before = drawn;
    drawn = new Map();
    const elements = turns.map((each, i) => {
      const key = JSON.stringify([each, i]);
      const status = (each.answer ?? each.run)?.status;
      const hasEnded = each !== subject && status && !UNSETTLED.includes(status);
      const kept = hasEnded && before.get(key)?.isConnected && before.get(key);
      const menus = () => h(".row", hasEnded && report(each), i === 0 && options(thread.id));
      const element = kept || turn(each, content(each), menus());
      if (hasEnded) drawn.set(key, element);
      return element;
    });
    if (isWorking && !subject) {
      const onEvent = ({ type }) => ["answer_started", "run_started"].includes(type) && isNew && refresh();
      elements.push(
        turn(
          { question: job.kind === "amend" ? "Your amendment" : "Your question" },
          liveView(job, signal, { onEnd, onEvent }),
        ),
      );
    }
    elements.forEach((each, i) => {
      const heading = each.querySelector("h2");
      if (i === elements.length - 1) heading.dataset.landing = i;
      else delete heading.dataset.landing;
    });
    const box = { thread: thread.id, label, waiting: isWorking, mayAsk: () => mayAsk(thread.id), onAsked: watchHere };
    return h(
      ".page",
      h("h1.unseen", thread.title),
      moreLinks(to.thread(thread.id), { offset: query.offset }, thread, {
        size: TURNS,
        labels: ["Later questions", "Earlier questions"],
      }),
      hidden > 0 && notice("plain", null, `The ${number(hidden)} oldest runs of these turns are left out here.`, all),
      h(".turns", elements.slice(0, -1), h(".latest", elements.at(-1), job?.error && failure(job.error))),
      server.model ? h(".dock", composer(box)) : noModel(),
    );
  };
}

// A thread: its questions and answers, the one being worked on, and a box for the next.

import { answerView, preloadAnswers, turn } from "../components/answer.js";
import { composer } from "../components/composer.js";
import { menu } from "../components/controls.js";
import { confirmDeletion } from "../components/dialog.js";
import { moreLinks } from "../components/layout.js";
import { liveView, refreshWhen, workingLine } from "../components/live.js";
import { failure, noModel } from "../components/notices.js";
import { path, to, withQuery } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { isActive, jobFinder, sequel, watchHere } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";

const TURNS = 20;

function options(thread) {
  const remove = async () => {
    const consequence = "Its answers, runs and artifacts go with it. What was kept for the workspace stays.";
    if (await confirmDeletion("this thread", consequence, () => api.delete(path`/threads/${thread}`))) go("#/threads");
  };
  const items = [
    ["Its runs", withQuery("#/runs", { thread })],
    ["Its artifacts", withQuery("#/artifacts", { thread })],
    ["Delete the thread", remove],
  ];
  return menu("Thread options", items, { kind: "quiet", symbol: "more", bare: true });
}

// A plan that is being written, or a run that is being replayed, has a page of its own.
const isAnswering = (job) => isActive(job) && ["ask", "continue", "approve", "resolve", "resume"].includes(job.kind);
const isAbout = (job, { id, runs = [] }) => id === job.answer_id || runs.some((run) => run.id === job.run_id);

/** A question that another process holds sends no events here, so the thread is looked at again until it ends. */
function answeredElsewhere(thread, { id }, signal) {
  const isOver = async () =>
    !(await api.get(path`/threads/${thread.id}`, { limit: 1 }, signal)).answering.some((open) => open.id === id);
  refreshWhen(isOver, signal);
  return workingLine("It is being answered", () => api.post(path`/answers/${id}/cancel`)).element;
}

export async function threadPage({ params, query, signal }) {
  const find = await jobFinder(query.job, signal);
  const thread = await api.get(path`/threads/${params.id}`, { offset: query.offset, limit: TURNS }, signal);
  const questions = [...thread.answers, ...thread.answering];
  const job = find((each) => isAnswering(each) && questions.some((question) => isAbout(each, question)));
  const [next] = await Promise.all([sequel(job), preloadAnswers(thread.answers)]);
  signal.throwIfAborted();
  if (next) return void watchHere(next);

  const onEnd = async (ended) => {
    // With the job in the address, its failure is shown and its question is resumed.
    await watchHere(ended);
    if (ended.result?.question) announce(words(ended.result.status));
  };
  const isWorking = isAnswering(job);
  // A question that was accepted a moment ago has no id in its job yet, and may not be in the thread.
  const isNew = isWorking && !job.answer_id && !job.run_id;
  const subject = isWorking && (isNew ? thread.answering.at(-1) : questions.find((each) => isAbout(job, each)));
  const turns = questions.map((each) => {
    if (each === subject) return turn(each, liveView(job, signal, { onEnd }));
    return turn(each, each.status ? answerView(each) : answeredElsewhere(thread, each, signal));
  });
  if (isWorking && !subject) {
    const onEvent = ({ type }) => type === "answer_started" && isNew && refresh();
    turns.push(turn({ question: "Your question" }, liveView(job, signal, { onEnd, onEvent })));
  }
  turns[0]?.querySelector("header").append(options(thread.id));
  turns.at(-1)?.querySelector("h2").setAttribute("data-landing", "");

  const onAsked = async (asked) => {
    await watchHere(asked);
    document.querySelector("[data-landing]")?.scrollIntoView();
  };
  const label = thread.answers.at(-1)?.status === "needs_clarification" ? "Your reply" : "Ask a follow-up";
  return h(
    ".page",
    h("h1.unseen", thread.title),
    moreLinks(to.thread(thread.id), { offset: query.offset }, thread, {
      size: TURNS,
      labels: ["Later questions", "Earlier questions"],
    }),
    turns,
    job?.error && failure(job.error),
    server.model ? h(".dock", composer({ thread: thread.id, label, waiting: isWorking, onAsked })) : noModel(),
  );
}

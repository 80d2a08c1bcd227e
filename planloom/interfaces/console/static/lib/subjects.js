// What the editor's address names: the plan to start from, what goes with it, and what running the edit means.

import { path, to } from "./address.js";
import { api } from "./api.js";
import { go } from "./router.js";

const STARTER = `"""Say hello."""

name = param("name", "world")

# %% Store a greeting
store_table_artifact("greetings", "Greetings", [{"greeting": f"Hello, {name}"}])
`;

const AMENDS = "Running it amends the original: what that waits for is withdrawn, and no action is made twice.";

const newRun = (thread) => async (source, params) =>
  go(to.job((await api.post("/runs", { source, params, thread: thread ?? undefined })).id));

const amendment = (address, thread) => async (source, params) => {
  const job = await api.post(`${address}/amend`, { source, params });
  await go(thread ? to.thread(thread, { job: job.id }) : to.job(job.id));
};

async function ofRun(id, signal) {
  const run = await api.get(path`/runs/${id}`, {}, signal);
  return {
    id: `run ${id}`,
    title: "Edit the plan",
    about: !run.exploration && AMENDS,
    crumb: run.answer_id ? ["Thread", to.thread(run.thread)] : ["Run", to.run(id)],
    plan: run.plan,
    thread: run.thread,
    given: run.cut.includes("params") ? {} : run.params,
    error: run.status === "failed" ? run.error : null,
    start: run.exploration ? newRun(run.thread) : amendment(path`/runs/${id}`, run.thread),
  };
}

/** For an answer whose plan never ran. */
async function ofAnswer(id, signal) {
  const { plan, thread } = await api.get(path`/answers/${id}`, {}, signal);
  const [crumb, start] = [["Thread", to.thread(thread)], amendment(path`/answers/${id}`, thread)];
  return { id: `answer ${id}`, title: "Edit the plan", about: AMENDS, crumb, plan, thread, start };
}

/** A review that is over leads back to its thread. It leaves no entry in the tab's history for Back to reopen. */
async function ofReview(id, signal) {
  const unlessAnswering = (error) => (error.status === 409 ? {} : Promise.reject(error));
  const { status, plan, thread } = await api.get(path`/answers/${id}`, {}, signal).catch(unlessAnswering);
  if (status !== "needs_review") return void go(thread ? to.thread(thread) : "#/threads", { replace: true });
  const start = async (source) => {
    const job = await api.post(path`/answers/${id}/continue`, { source });
    await go(to.thread(thread, { job: job.id }), { replace: true });
  };
  // A question's parameters are the router's to give.
  return {
    id: `review ${id}`,
    title: "Review the plan",
    crumb: ["Thread", to.thread(thread)],
    plan,
    thread,
    isReview: true,
    start,
  };
}

/** `id` names the edit's draft, and `start(source, params)` runs it. Gives nothing if it has led to another page. */
export async function subjectOf(query, signal) {
  if (query.run) return ofRun(query.run, signal);
  if (query.review) return ofReview(query.review, signal);
  if (query.answer) return ofAnswer(query.answer, signal);
  if (query.plan) {
    const plan = await api.get(path`/plans/${query.plan}`, { version: query.version }, signal);
    const crumb = [plan.name, to.plan(plan.name)];
    return { id: `saved ${plan.name} ${plan.version}`, title: `Edit ${plan.name}`, crumb, plan, start: newRun() };
  }
  if (query.written) {
    const { result } = await api.get(path`/jobs/${query.written}`, {}, signal);
    const about = "It does the whole job from the sources. Read it, then save it.";
    return {
      id: `written ${query.written}`,
      title: "Save the plan",
      about,
      plan: result,
      isToSave: true,
      start: newRun(),
    };
  }
  return {
    id: `new ${query.thread ?? ""}`,
    title: "Write a plan",
    crumb: ["Saved plans", "#/plans"],
    plan: { source: STARTER },
    thread: query.thread,
    isNew: true,
    start: newRun(query.thread),
  };
}

// Follows long work. The server keeps each job and its events, so a reload or a lost connection misses nothing.

import { path, withQuery } from "./address.js";
import { api, url } from "./api.js";
import { go } from "./router.js";

const RETRY_MS = 1000;

export const isActive = (job) => job?.status === "queued" || job?.status === "running";

export const cancel = (job) => api.post(path`/jobs/${job.id}/cancel`);

/** Shows a job on the current page. Its id goes in the address, where a reload finds it. */
export const watchHere = (job) => go(withQuery(location.hash.split("?")[0], { job: job.id }), { replace: true });

/** Gives each event to `onEvent`, in order and waiting for it, and resolves to the job as it ended. */
export function follow(job, signal, onEvent = () => {}) {
  return new Promise((resolve, reject) => {
    let source;
    let after;
    let handled = Promise.resolve();

    const receive = (message) => {
      after = message.lastEventId;
      const event = JSON.parse(message.data);
      const isLast = event.type === "job_finished";
      if (isLast) source.close();
      handled = handled.then(() => signal.aborted || (isLast ? resolve(event.data) : onEvent(event))).catch(reject);
    };
    const connect = () => {
      if (signal.aborted) return;
      source = new EventSource(url(path`/jobs/${job.id}/events`, { after }));
      source.onmessage = receive;
      source.onerror = () => {
        source.close();
        // A stream doesn't say why it broke. A plain request tells an outage from a refusal.
        const retry = () => setTimeout(connect, RETRY_MS);
        api
          .get(path`/jobs/${job.id}`, {}, signal)
          .then(retry, (error) => (error.status >= 400 && error.status < 429 ? reject(error) : retry()));
      };
    };
    signal.addEventListener("abort", () => {
      source?.close();
      reject(signal.reason);
    });
    connect();
  });
}

/** What a job made. Throws its error if it failed. */
export async function resultOf(job, signal) {
  const ended = await follow(job, signal);
  if (ended.error) throw new Error(ended.error.message);
  return ended.result;
}

/** A decision on a run doesn't continue its question. This does, if the question now waits for no one. */
export async function continueQuestion(answerId) {
  try {
    const answer = await api.get(path`/answers/${answerId}`);
    return isFree(answer) ? await api.post(path`/answers/${answerId}/continue`) : null;
  } catch (error) {
    if (error.status === 409) return null; // It is being continued already.
    throw error;
  }
}

/** Whether a question's run has had its decision, and the question has yet to go on. */
export const isFree = ({ status, runs }) =>
  status === "needs_approval" && !["needs_approval", "in_doubt", "running"].includes(runs.at(-1)?.status);

/**
 * What a page needs to find its job: ask this before reading the page's record, which is then at least as new.
 * It gives a function of `isAbout(job)`, which picks the job in the address while that works, else another that is
 * at work on the record, else the one in the address as it ended.
 */
export async function jobFinder(id, signal) {
  const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
  const named = id ? await api.get(path`/jobs/${id}`, {}, signal).catch(unlessGone) : null;
  if (isActive(named)) return () => named;
  // In this order, so that a job which starts meanwhile is in one list or the other.
  const queued = await api.list("/jobs", { status: "queued", limit: 1000 }, signal);
  const running = await api.list("/jobs", { status: "running", limit: 1000 }, signal);
  return (isAbout) => [...running, ...queued].find(isAbout) ?? named;
}

/** The job that continues a question, once `job` has settled its run. */
export const sequel = (job) =>
  job?.status === "done" && job.kind !== "replay" && job.result?.answer_id
    ? continueQuestion(job.result.answer_id)
    : null;

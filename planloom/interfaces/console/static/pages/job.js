// A job that has only just been accepted. As soon as it has a thread or a run, that page takes over.

import { button } from "../components/controls.js";
import { page } from "../components/layout.js";
import { liveView } from "../components/live.js";
import { failure } from "../components/notices.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isActive } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";

export async function jobPage({ params, query, signal }) {
  const job = await api.get(path`/jobs/${params.id}`, {}, signal);
  const onward = (address) => void go(address, { replace: true });
  const kept = { ...query, job: job.id };
  if (job.result?.question) return onward(to.thread(job.result.thread, kept));
  if (job.error && job.answer_id && job.kind !== "plan_from") {
    return onward(to.thread((await api.get(path`/answers/${job.answer_id}`, {}, signal)).thread, kept));
  }
  if (job.run_id) return onward(to.run(job.run_id, kept));
  if (job.error)
    return page(
      { title: "It could not be done" },
      failure(
        job.error,
        h(
          ".row",
          button("Go back", () => history.back()),
        ),
      ),
    );
  if (!isActive(job)) return onward(to.editor({ written: job.id }));
  const onEvent = ({ type, run_id, data }) => {
    if (type === "answer_started") onward(to.thread(data.thread, kept));
    else if (type === "run_started") onward(to.run(run_id, kept));
  };
  return page(
    { title: job.kind === "ask" ? "Asking" : "Starting" },
    liveView(job, signal, { onEvent, onEnd: refresh }),
  );
}

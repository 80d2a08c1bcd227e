// A job while it works: what it is doing now, its plan's steps as they run, and what it prints.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h, keepingFocus } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { cancel, follow } from "../lib/jobs.js";
import { refresh } from "../lib/router.js";
import { server } from "../lib/session.js";
import { button } from "./controls.js";
import { card, split } from "./layout.js";
import { failure, notice } from "./notices.js";
import { planCard } from "./plan.js";

const DOING = { route: "Reading the question", explore: "Exploring the data", plan: "Thinking" };
const STARTING = { replay: "Replaying", amend: "Amending", plan_from: "Making one plan of the whole job" };
const POLL_MS = 1500;
const MOST_OUTPUT = 20_000;

/** A line that says what is being done, with a way to stop it. */
export function workingLine(text, onCancel) {
  const status = h("div", { role: "status" }, text);
  let isCancelling = false;
  const say = (news) => isCancelling || (status.textContent = news);
  const stop = async () => {
    await onCancel();
    say("Cancelling. An action that has begun is left to finish.");
    isCancelling = true;
  };
  return {
    element: h(".card.row.working", h("span.spinner"), status, !server.saved_plans_only && button("Cancel", stop)),
    say,
  };
}

/** Draws the page again once `isOver` resolves to true. A failure to ask is the connection banner's to report. */
export function refreshWhen(isOver, signal) {
  setTimeout(async () => {
    const shouldRefresh = await isOver().catch((error) => error.status === 404);
    if (signal.aborted) return;
    if (shouldRefresh) refresh();
    else refreshWhen(isOver, signal);
  }, POLL_MS);
}

/** A run that another process holds sends no events here, so it is looked at again until it ends. */
export function runningElsewhere(id, signal) {
  refreshWhen(async () => (await api.get(path`/runs/${id}`, {}, signal)).status !== "running", signal);
  return workingLine("Running", () => api.post(path`/runs/${id}/cancel`)).element;
}

/** Calls `onEnd` with the job when it has ended, and `onEvent` with each event before that. */
export function liveView(job, signal, { onEnd, onEvent = () => {} }) {
  const line = workingLine(job.status === "queued" ? "Waiting for its turn" : (STARTING[job.kind] ?? "Starting"), () =>
    cancel(job),
  );
  const [notes, planPlace, output] = [h(".stack"), h(".stack"), h("pre.output")];
  const printed = h(".stack");
  const { say } = line;
  let steps = [];
  let current;

  const handlers = {
    job_suspended: () => say("The server is stopping. This resumes when it is back."),
    job_resumed: () => say("Resuming"),
    model_started: ({ purpose }) => say(DOING[purpose] ?? "Thinking"),
    plan_written: ({ problems }) =>
      say(problems.length ? "The plan has problems, so it is being rewritten" : "The plan is written"),
    async run_started(_, event) {
      say("Running the plan");
      const { plan } = await api.get(path`/runs/${event.run_id}`, {}, signal).catch(() => ({}));
      const shown = plan && planCard(plan);
      [steps, current] = [shown?.steps ?? [], null];
      keepingFocus(element, () => fill(planPlace, shown?.element));
      fill(printed);
      fill(output);
    },
    step_started(data, event) {
      current?.setNote();
      current = steps[data.number - 1];
      steps.forEach((step, i) => i < data.number && step.setState(step === current ? "running" : "done"));
      say(`Step ${data.number}${steps.length ? ` of ${steps.length}` : ""}: ${event.step}`);
    },
    call_started: ({ name }) => current?.setNote(h("code", name)),
    call_finished: () => current?.setNote(),
    progress({ name, done, total }) {
      current?.setNote(
        h("progress", { max: total, value: done, "aria-label": name }),
        `${number(done)} of ${number(total)}`,
      );
    },
    output({ text }) {
      if (!printed.firstChild) fill(printed, card("Output", output));
      output.textContent = (output.textContent + text).slice(-MOST_OUTPUT);
      output.scrollTop = output.scrollHeight;
    },
    warning: ({ message }) => notes.append(notice("warn", null, message)),
    run_finished({ status }) {
      current?.setState({ succeeded: "done", failed: "failed" }[status] ?? "paused");
    },
  };
  const handle = (event) => {
    onEvent(event);
    return handlers[event.type]?.(event.data, event);
  };
  const element = split([line.element, notes, printed], planPlace);
  follow(job, signal, handle)
    .then(onEnd)
    .catch((error) => signal.aborted || line.element.replaceWith(failure(error)));
  return element;
}

// Another owner's run that waits for this person's role, and what came of their approval. They see nothing else of it.

import { button } from "../components/controls.js";
import { approval } from "../components/decision.js";
import { card, facts, page, split } from "../components/layout.js";
import { failure, notice, statusBadge, toast, warnings } from "../components/notices.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { firstLine, when, words } from "../lib/format.js";
import { follow, isActive } from "../lib/jobs.js";
import { go, refresh } from "../lib/router.js";
import { server } from "../lib/session.js";

const INBOX = "#/runs?status=needs_approval";
const crumb = ["To approve", INBOX];
const OUTCOMES = {
  succeeded: ["good", "The run has finished."],
  needs_approval: ["info", "The rest of the run waits for someone else."],
  failed: ["warn", "The run then failed, perhaps before the actions were made. Its requester can see why."],
  in_doubt: ["warn", "An action may or may not have happened. Its requester must find out which."],
};

export const requesterOf = (run) => run.requester || "the operator";

/** A run in a shared thread is another owner's too, but need not wait for this person. */
export const isRequest = ({ requester, pending }) =>
  requester !== server.owner && pending.some(({ approver }) => approver && approver === server.role);

/** Gives undefined if the run has moved on since it was shown. It may then be this person's to see no longer. */
async function post(run, verb, body) {
  try {
    return await api.post(path`/runs/${run.id}/${verb}`, body);
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    const now = await api.get(path`/runs/${run.id}`).catch(() => null);
    if (now && JSON.stringify(now.pending) === JSON.stringify(run.pending)) throw error;
    await (now ? refresh() : go(INBOX));
    toast("warn", "This had changed since you opened it, so nothing was done. Someone else may have decided.");
  }
}

export function requestPage(run) {
  const onApproved = (job) => go(path`#/approved/${job.id}`);
  const onRejected = async () => {
    await go(INBOX);
    toast("good", "Rejected. The actions were not made.");
  };
  const request = [
    ["Asked by", requesterOf(run)],
    run.plan.goal && ["Goal", h("p.lines", run.plan.goal)],
    ["Run", h("code", run.id)],
  ];
  return page(
    {
      title: firstLine(run.plan.goal) || "Untitled plan",
      crumb,
      about: [statusBadge(run.status), `Asked by ${requesterOf(run)}`, when(run.created)],
    },
    split(
      [warnings(run.warnings), approval(run, { post, onApproved, onRejected })],
      card("Request", h(".card-body", facts(request))),
    ),
  );
}

export async function approvedPage({ params, signal }) {
  const job = await api.get(path`/jobs/${params.id}`, {}, signal);
  const shown = (...content) => page({ title: "Your approval", crumb }, content);
  if (isActive(job)) {
    // The page is left, or drawn again and says what went wrong.
    follow(job, signal).then(refresh, () => signal.aborted || refresh());
    return shown(notice("info", "Approving", "The run is going on."));
  }
  const back = h(".row", button("Back to the list", INBOX));
  if (job.error) return shown(failure(job.error), back);
  const run = job.result;
  const review = h(".row", button("Review them", to.run(run.id)));
  if (run.pending.length) return shown(notice("warn", "Approved", "More of its actions wait for you.", review));
  const [tone, text] = OUTCOMES[run.status] ?? ["info", run.warnings[0] ?? `The run's status: ${words(run.status)}.`];
  return shown(notice(tone, `Approved for ${requesterOf(run)}`, text), back);
}

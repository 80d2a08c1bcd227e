// A run that has stopped: why, what it did, and what it made. Its own page and its thread both show it this way.

import { path, to } from "../lib/address.js";
import { download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listed, words } from "../lib/format.js";
import { forThePage } from "../lib/messages.js";
import { server } from "../lib/session.js";
import { changesNotice } from "./amendments.js";
import { artifactCard } from "./artifact.js";
import { button, fold } from "./controls.js";
import { decision, resumeButton } from "./decision.js";
import { effectsCard } from "./effects.js";
import { card, links } from "./layout.js";
import { alerts, cutNote, empty, notice, warnings } from "./notices.js";

const MOST_DRAWN = 12;

export const errorTitle = ({ type, line }) => (line ? `${type} at line ${line}` : type);

function stopped(run) {
  const resume = !server.saved_plans_only && h(".row", resumeButton(run));
  if (run.status === "interrupted")
    return notice(
      "warn",
      "This run was interrupted",
      "Resuming continues it from its journal, and repeats no action.",
      resume,
    );
  if (run.decisions.at(-1)?.verdict === "withdrawn")
    return notice("plain", "Withdrawn", "An amendment took its place. The actions that it waited for were not made.");
  if (["rejected", "cancelled"].includes(run.status) && !run.error)
    return notice("plain", words(run.status), "The actions that it waited for, if any, were not made.");
  if (!run.error || run.status === "in_doubt") return null;
  const { message, traceback } = run.error;
  const details = traceback && fold("Traceback", h("pre", traceback));
  const isFailed = run.status === "failed";
  return notice(isFailed ? "bad" : "plain", errorTitle(run.error), forThePage(message), details, isFailed && resume);
}

function deleted(identifiers) {
  const which = identifiers.length === 1 ? "Its artifact was deleted" : "Its artifacts were deleted";
  return (
    identifiers.length > 0 && notice("plain", which, `It stored ${listed(identifiers.map((each) => `"${each}"`))}.`)
  );
}

function results(run, effects) {
  const artifacts = Object.values(run.artifacts);
  const rest = artifacts
    .slice(MOST_DRAWN)
    .map((each) => h("a", { href: to.artifact(each) }, each.title || each.identifier));
  const whole = button("Download all of it", () => download(path`/runs/${run.id}/output`, {}, `${run.id}.txt`), {
    kind: "quiet",
  });
  const printed = [
    h("pre.output", { tabindex: 0 }, run.output),
    run.cut.includes("output") && h(".card-foot", cutNote(run, "output"), whole),
  ];
  const isBare = !artifacts.length && !run.output && !effects.total && !effects.deleted_artifacts.length;
  return [
    deleted(effects.deleted_artifacts),
    artifacts.slice(0, MOST_DRAWN).map(artifactCard),
    rest.length > 0 && card("More artifacts", links(rest)),
    run.output && card("Output", printed),
    isBare &&
      run.status === "succeeded" &&
      h(
        ".card",
        empty("check", "Done", "The plan printed nothing and stored no artifact. Its calls are in the trace."),
      ),
  ];
}

export const runOutcome = (run, effects) => [
  changesNotice(run, run.status === "succeeded" && [run.amends, run.id]),
  stopped(run),
  alerts(run),
  warnings(run.warnings),
  // An approval lists all that was done.
  !run.pending.length && effectsCard(run, effects),
  decision(run),
  results(run, effects),
];

// One turn of a thread: the answer with its tables and charts in place, beside the plan that it came from.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, spending } from "../lib/format.js";
import { isFree, watchHere } from "../lib/jobs.js";
import { markdown, preload } from "../lib/markdown.js";
import { GRACE_MS } from "../lib/render.js";
import { go, refresh } from "../lib/router.js";
import { artifactCard } from "./artifact.js";
import { button } from "./controls.js";
import { decision } from "./decision.js";
import { card, links, meta, split } from "./layout.js";
import { cutNote, notice, statusBadge, warnings } from "./notices.js";
import { planCard, ranPlanCard } from "./plan.js";

const LONG_QUESTION = 200;

export function turn({ question }, content) {
  const heading = h("h2.question", { class: question.length > LONG_QUESTION ? "long" : "" }, question);
  return h("article.turn", h("header.row.spread", heading), content);
}

const resume = (answer) => async () => watchHere(await api.post(path`/answers/${answer.id}/continue`));

function cancelButton(answer) {
  const cancel = async () => {
    await api.post(path`/answers/${answer.id}/cancel`);
    await refresh();
  };
  return button("Cancel the question", cancel, { kind: "quiet" });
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

function outcome(answer, cited, onRedraw) {
  const onward = (label) => button(label, resume(answer), { kind: "primary", symbol: "play" });
  switch (answer.status) {
    case "answered":
      return prose(answer, cited, onRedraw);
    case "needs_clarification":
      return notice("info", "A question for you", prose(answer, cited, onRedraw));
    case "needs_review": {
      const edit = button("Edit it first", to.editor({ answer: answer.id }), { symbol: "edit" });
      return notice("info", null, answer.text, h(".row", onward("Run the plan"), edit, cancelButton(answer)));
    }
    case "needs_approval":
      if (isFree(answer))
        return notice(
          "info",
          null,
          "Its run no longer waits for anyone.",
          h(".row", onward("Continue the question"), cancelButton(answer)),
        );
      return [decision(answer.runs.at(-1)) ?? notice("info", null, answer.text), h(".row.end", cancelButton(answer))];
    default:
      if (answer.interrupted)
        return notice("warn", null, "The question was interrupted.", h(".row", onward("Continue the question")));
      return notice("bad", "No answer", answer.text);
  }
}

function plan(answer) {
  const run = answer.runs.at(-1);
  if (answer.status === "needs_review" || run?.plan.source !== answer.plan.source) return planCard(answer.plan).element;
  const standalone = async () => go(to.job((await api.post(path`/answers/${answer.id}/plan`)).id));
  return ranPlanCard(run, {
    actions: [
      button("Edit", to.editor({ run: run.id }), { kind: "quiet", symbol: "edit" }),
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

export function answerView(answer) {
  const cited = new Set();
  const main = outcome(answer, cited, () => others.replaceWith(alsoStored(answer, cited)));
  const others = alsoStored(answer, cited);
  const earlier = answer.runs
    .slice(0, -1)
    .map((run, i) => [h("a", { href: to.run(run.id) }, `Run ${i + 1}`), statusBadge(run.status)]);
  const side = answer.plan && [plan(answer), earlier.length > 0 && card("Earlier runs", links(earlier)), others];
  const view = split([warnings(answer.warnings), main, meta(spending(answer.usage))], side);
  if (answer.status === "needs_review") view.className = "stack review";
  return view;
}

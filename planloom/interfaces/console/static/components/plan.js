// A plan as prose, with each step's code one click away.

import { fill, h } from "../lib/dom.js";
import { outline } from "../lib/outline.js";
import { codeBlock } from "./code.js";
import { icon } from "./icons.js";
import { card } from "./layout.js";

const MARKS = {
  waiting: ["plain", "", (number) => number],
  running: ["info", "Running", () => h("span.spinner")],
  done: ["good", "Done", () => icon("check")],
  failed: ["bad", "Failed", () => icon("close")],
  stopped: ["plain", "Stopped", () => icon("close")],
  paused: ["warn", "Waiting", () => icon("pause")],
};

function step(title, part, number, faulty) {
  const mark = h("span");
  const note = h(".meta");
  const isFaulty = faulty >= part.line && faulty < part.line + part.code.split("\n").length;
  const code = codeBlock(part.code, part.line, [faulty]);
  const element = h(
    "details.step",
    { open: isFaulty, ontoggle: code.highlight },
    h(
      "summary",
      { "data-focus": `step at ${part.line}` },
      mark,
      h(".step-words", title, note),
      icon("next", "chevron"),
    ),
    code.element,
  );
  let shown;
  const setState = (state) => {
    if (state === shown) return;
    shown = state;
    const [tone, said, draw] = MARKS[state];
    mark.className = `mark ${tone}`;
    fill(mark, draw(number), said && h("span.unseen", `${said}: `));
  };
  setState("waiting");
  return { element: h("li", element), setState, setNote: (...content) => fill(note, content) };
}

/** `steps` can each be given a state and a note. `faulty` is a line to show as the cause of an error. */
export function planCard(plan, { actions, faulty, foot } = {}) {
  const parts = outline(plan);
  const [goal, ...assumptions] = plan.goal.split(/\n\s*\n/).map((text) => text.replace(/\n(?![-*\d]|Assumes)/g, " "));
  const steps = parts.steps.map((part, i) => step(part.title, part, i + 1, faulty));
  const setup =
    parts.setup.code && step(steps.length ? h("span.muted", "Set-up") : "The code", parts.setup, icon("code"), faulty);
  const element = card(
    "Plan",
    [
      goal &&
        h(
          ".goal",
          h("strong.lines", goal),
          assumptions.map((text) => h("p.muted.small.lines", text)),
        ),
      h(
        "ol.steps",
        setup?.element,
        steps.map((each) => each.element),
      ),
      foot && h(".card-foot", foot),
    ],
    actions,
  );
  return { element, steps };
}

const STOPS = { failed: "failed", rejected: "stopped", cancelled: "stopped" };

/** A run's plan, marked with how far it came. Steps go by number, because two may have one title. */
export function ranPlanCard(run, effects, options) {
  const { element, steps } = planCard(run.plan, { ...options, faulty: run.error?.line });
  const reached = run.status === "succeeded" ? steps.length : (effects?.step_number ?? 0) - 1;
  steps.forEach((each, i) => {
    if (i < reached) each.setState("done");
    if (i === reached) each.setState(STOPS[run.status] ?? "paused");
  });
  return element;
}

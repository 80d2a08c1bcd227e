// Edits a plan as its goal and steps, or as one file. Either way, what comes out is the source.

import { h } from "../lib/dom.js";
import { newStep, outline, sourceOf } from "../lib/outline.js";
import { codeInput } from "./code.js";
import { button, field, fold } from "./controls.js";

/** Each gives `{element, mark(faultyLines), reveal(line)}`, and calls `onChange(source)` at every edit. */
export function fileEditor(plan, onChange) {
  let faulty = [];
  const input = codeInput("Source", plan.source, (source) => {
    mark(faulty);
    onChange(source);
  });
  const mark = (lines) => input.paint(1, (faulty = lines));
  mark([]);
  return { element: h(".card-body", input.element), mark, reveal: (line) => input.focusLine(line) };
}

export function stepsEditor(plan, onChange, { showCode, failedLine }) {
  const parts = outline(plan);
  const codes = new Map();
  let faulty = [];

  function mark(lines) {
    faulty = lines;
    for (const [part, { paint }] of codes) paint(part.line, faulty);
  }

  function changed() {
    const source = sourceOf(parts);
    mark(faulty);
    onChange(source);
  }

  const edit = (target, name) => (value) => {
    target[name] = value;
    changed();
  };

  function code(part, summary, label, open) {
    codes.set(part, codeInput(label, part.code, edit(part, "code")));
    return fold(summary, codes.get(part).element, open);
  }

  function stepFields(step, open) {
    const number = parts.steps.indexOf(step) + 1;
    const oninput = ({ target }) => edit(step, "title")(target.value.replace(/\s*\n\s*/g, " "));
    const onkeydown = (event) => event.key === "Enter" && event.preventDefault();
    const remove = () => {
      parts.steps.splice(parts.steps.indexOf(step), 1);
      restructure(Math.min(number, parts.steps.length));
    };
    return h(
      ".edit-step",
      h("span.mark.plain", { "aria-hidden": true }, number),
      h("textarea.input", {
        rows: 1,
        "aria-label": `Step ${number}`,
        placeholder: "What this step does",
        value: step.title,
        oninput,
        onkeydown,
      }),
      button(`Remove step ${number}`, remove, { kind: "quiet", symbol: "trash", bare: true }),
      code(step, "Code", `Code of step ${number}`, open),
    );
  }

  /** Draws the steps again after one has come or gone, and focuses the one with this number. */
  function restructure(number) {
    const isOpen = (step) => codes.get(step)?.element.parentElement.open ?? true;
    steps.replaceChildren(...parts.steps.map((step) => stepFields(step, isOpen(step))));
    changed();
    (steps.children[number - 1]?.querySelector("textarea") ?? add).focus();
  }

  const goal = h("textarea.input", { rows: 2, value: parts.goal, oninput: () => edit(parts, "goal")(goal.value) });
  const setup = code(
    parts.setup,
    parts.steps.length ? "Set-up: imports and parameters" : "Code",
    "Set-up code",
    !parts.steps.length,
  );
  const steps = h(
    ".stack",
    parts.steps.map((step) => stepFields(step, showCode)),
  );
  const add = button("Add a step", () => restructure(parts.steps.push(newStep())), { symbol: "add" });
  /** Opens the part that has this line, and gives a function that puts the caret there. */
  function open(line) {
    const part = parts.steps.findLast((step) => step.marker <= line) ?? parts.setup;
    codes.get(part).element.parentElement.open = true;
    return () => codes.get(part).focusLine(line - part.line + 1);
  }

  mark([]);
  if (failedLine) open(failedLine);
  const element = h(".card-body.stack", field("Goal and assumptions", goal), setup, steps, h(".row", add));
  return { element, mark, reveal: (line) => open(line)() };
}

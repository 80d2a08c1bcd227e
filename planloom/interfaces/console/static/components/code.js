// Code to read, code to edit, and the difference between two texts.

import { diffLines } from "../lib/diff.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { colouredLines } from "../lib/python.js";

const CONTEXT = 2;
const SIGNS = { "+": "good", "-": "bad" };

export function codeBlock(code, first = 1, faulty = []) {
  const line = (nodes, i) =>
    h(".line", { "data-line": first + i, class: faulty.includes(first + i) ? "faulty" : "" }, nodes);
  return h(".code", colouredLines(code).map(line));
}

/** Tab moves on, as everywhere else. `paint(first, faulty)` renumbers its lines. */
export function codeInput(label, code, onChange) {
  const copy = h("div", { "aria-hidden": true });
  const input = h("textarea", {
    "aria-label": label,
    "data-focus": label,
    spellcheck: "false",
    autocapitalize: "off",
    value: code,
    oninput: () => onChange(input.value),
    onkeydown: keepIndent,
  });
  let painted;
  const paint = (first, faulty) => {
    const state = JSON.stringify([input.value, first, faulty]);
    if (state !== painted) fill(copy, codeBlock(input.value, first, faulty));
    painted = state;
  };
  return { element: h(".code-input", copy, input), paint };
}

function keepIndent(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const line = event.target.value.slice(0, event.target.selectionStart).split("\n").at(-1);
  const indent = /^[ \t]*/.exec(line)[0] + (/[:([{]\s*$/.test(line) ? "    " : "");
  // The only way to insert text that the browser's undo knows about.
  if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

const signedLine = ({ sign, text }) => h(".line", { class: SIGNS[sign], "data-sign": SIGNS[sign] && sign }, text);

/** What changed, with a little of what is around it. */
export function diffView(before, after) {
  const lines = diffLines(before, after);
  const isNear = (i) => lines.slice(Math.max(0, i - CONTEXT), i + CONTEXT + 1).some(({ sign }) => sign !== " ");
  const shown = [];
  let skipped = 0;
  for (let i = 0; i <= lines.length; i++) {
    if (i < lines.length && !isNear(i)) {
      skipped++;
      continue;
    }
    if (skipped) shown.push(h(".line.gap", counted(skipped, "unchanged line")));
    if (i < lines.length) shown.push(signedLine(lines[i]));
    skipped = 0;
  }
  return h(".code.diff", shown);
}

/** A diff that the server has written as text. */
export function unifiedView(text) {
  const line = (each) =>
    /^[-+ ]/.test(each) ? signedLine({ sign: each[0], text: each.slice(1) }) : h(".line.gap", each);
  return h(".code.diff", text.split("\n").map(line));
}

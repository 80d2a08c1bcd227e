// Code to read, code to edit, and the difference between two texts. The server highlights and compares them.

import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { GRACE_MS, render, renderLatest } from "../lib/render.js";

const STALE_MS = 1500;
const SIGNS = { "+": "good", "-": "bad" };

/** `spans` are `[text, kind]` pairs. Lines are numbered from `first`. */
function codeLines(spans, first, faulty) {
  const lines = [[]];
  for (const [text, kind] of spans) {
    text.split("\n").forEach((part, i) => {
      if (i) lines.push([]);
      lines.at(-1).push(kind && part ? h(`span.${kind}`, part) : part);
    });
  }
  const line = (nodes, i) =>
    h(".line", { "data-line": first + i, class: faulty.includes(first + i) ? "faulty" : "" }, nodes);
  return lines.map(line);
}

/** Plain until `highlight` is called, so that code which nobody opens costs no request. */
export function codeBlock(code, first, faulty) {
  const element = h(".code", codeLines([[code]], first, faulty));
  let spans;
  const highlight = async () => {
    if (!spans && (spans = await render("python", { text: code }))) fill(element, codeLines(spans, first, faulty));
  };
  return { element, highlight };
}

/** Tab moves on, as everywhere else. `paint(first, faulty)` redraws it with these line numbers. */
export function codeInput(label, code, onChange) {
  const copy = h(".code", { "aria-hidden": true });
  const input = h("textarea", {
    "aria-label": label,
    "data-focus": label,
    spellcheck: "false",
    autocapitalize: "off",
    value: code,
    oninput() {
      spans = afterEdit(spans, input.value);
      highlight({ text: input.value });
      onChange(input.value);
    },
    onkeydown: keepIndent,
  });
  let spans = [[input.value]];
  let numbering = [1, []];
  let painted;
  const paint = (...given) => {
    numbering = given;
    const state = JSON.stringify([spans, numbering]);
    if (state !== painted) fill(copy, codeLines(spans, ...numbering));
    painted = state;
  };
  const highlight = renderLatest("python", (reply) => {
    if (reply) spans = afterEdit(reply, input.value);
    paint(...numbering);
  });
  if (code) highlight({ text: input.value });
  /** `number` counts from 1 at this input's first line. */
  const focusLine = (number) => {
    const before = input.value.split("\n").slice(0, Math.max(number - 1, 0));
    const start = before.reduce((length, line) => length + line.length + 1, 0);
    input.focus({ preventScroll: true });
    input.setSelectionRange(start, start);
    (copy.children[before.length] ?? copy).scrollIntoView({ block: "center" });
  };
  return { element: h(".code-input", copy, input), paint, focusLine };
}

/** Fits the spans of an earlier text to `text`: what is before and after the edit keeps its colours. */
function afterEdit(spans, text) {
  const old = spans.map(([part]) => part).join("");
  const shorter = Math.min(old.length, text.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  const [before, typed] = [slice(spans, 0, head), text.slice(head, text.length - tail)];
  const kind = typed.includes("\n") ? "" : before.at(-1)?.[1];
  return [...before, [typed, kind], ...slice(spans, old.length - tail, old.length)];
}

function slice(spans, from, to) {
  let end = 0;
  return spans.flatMap(([text, kind]) => {
    const start = end;
    end += text.length;
    return start < to && end > from && text ? [[text.slice(Math.max(0, from - start), to - start), kind]] : [];
  });
}

function keepIndent(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const line = event.target.value.slice(0, event.target.selectionStart).split("\n").at(-1);
  const indent = /^[ \t]*/.exec(line)[0] + (/[:([{]\s*$/.test(line) ? "    " : "");
  // The only way to insert text that the browser's undo knows about.
  if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

const signedLine = ({ sign, text }) => h(".line", { class: SIGNS[sign], "data-sign": SIGNS[sign] && sign }, text);

const diffRow = (row) => (row.skipped ? h(".line.gap", counted(row.skipped, "unchanged line")) : signedLine(row));

/** `compare(before, after)` shows what changed. While the server is slow or fails, it shows both texts whole. */
export function liveDiff() {
  const element = h(".code.diff");
  let texts, timer;
  const show = (rows) => {
    clearTimeout(timer);
    timer = null;
    const whole = (title, text) => [h(".line.gap", title), h(".line", text)];
    fill(element, rows?.map(diffRow) ?? [whole("Before", texts.before), whole("After", texts.after)]);
  };
  const request = renderLatest("diff", (rows, sent) => {
    show(rows);
    if (sent !== texts) expectReply();
  });
  // A diff that is already shown lasts longer, so that a slow connection doesn't make it jump at each keystroke.
  const expectReply = () => (timer ??= setTimeout(show, element.hasChildNodes() ? STALE_MS : GRACE_MS));
  const compare = (before, after) => {
    request((texts = { before, after }));
    expectReply();
  };
  return { element, compare };
}

export function diffView(before, after) {
  const { element, compare } = liveDiff();
  compare(before, after);
  return element;
}

/** A diff that the server has written as text. */
export function unifiedView(text) {
  const line = (each) =>
    /^[-+ ]/.test(each) ? signedLine({ sign: each[0], text: each.slice(1) }) : h(".line.gap", each);
  return h(".code.diff", text.split("\n").map(line));
}

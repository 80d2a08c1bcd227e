// Python as coloured lines. Only for reading: nothing depends on it being a parser.

import { h } from "./dom.js";

const KEYWORDS =
  "and as assert break class continue def del elif else except finally for from global if import in is lambda " +
  "nonlocal not or pass raise return try while with yield";
const TOKEN = new RegExp(
  [
    /(?<comment>#[^\n]*)/,
    /(?<string>(?:\b[rbfRBF]{1,2})?(?:"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?))/,
    /(?<constant>\b(?:\d[\w.]*|True|False|None)\b)/,
    new RegExp(`(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`),
    /(?<callee>\b[A-Za-z_]\w*(?=\())/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** For each line, its nodes. */
export function colouredLines(code) {
  const lines = [[]];
  const add = (text, kind) =>
    text.split("\n").forEach((part, i) => {
      if (i) lines.push([]);
      lines.at(-1).push(kind ? h(`span.${kind}`, part) : part);
    });
  let done = 0;
  for (const { 0: text, index, groups } of code.matchAll(TOKEN)) {
    add(code.slice(done, index));
    add(
      text,
      Object.keys(groups).find((kind) => groups[kind]),
    );
    done = index + text.length;
  }
  add(code.slice(done));
  return lines;
}

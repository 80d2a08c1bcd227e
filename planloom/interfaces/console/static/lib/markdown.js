// An answer's Markdown as DOM nodes. HTML stays text, an image is never loaded, and a link shows where it leads.

import { h } from "./dom.js";

const DEEPEST = 12;
const FENCE = /^ {0,3}(`{3,}|~{3,})[^`]*$/;
const HEADING = /^ {0,3}(#{1,6})\s+(.*)$/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const DIVIDER = /^:?-+:?$/;
// Each span's length is bounded, so that unclosed marks can't make the search quadratic.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\k<ticks>/,
    /<artifact\s[^<>]{0,500}?\bidentifier\s*=\s*["']?(?<artifact>[^"'<>\s/]+)[^<>]{0,500}>(?:\s*<\/artifact>)?/,
    /(?<image>!)?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]*\)){1,2000})(?:\s+"[^"]*")?\)/,
    /(?<bare>\bhttps?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?)"'*_])/,
    /\*\*\*(?<both>[^\s*].{0,2000}?)(?<!\s)\*\*\*/,
    /\*\*(?<strong>\S.{0,2000}?)(?<!\s)\*\*/,
    /(?<!\w)__(?<strong2>\S.{0,2000}?)(?<!\s)__(?!\w)/,
    /(?<![\w*])\*(?<em>[^\s*].{0,2000}?)(?<![\s*])\*(?!\*)/,
    /(?<!\w)_(?<em2>[^\s_].{0,2000}?)(?<!\s)_(?!\w)/,
    /~~(?<del>\S.{0,2000}?)~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "gis",
);

/** `embed(identifier)` gives what stands in the place of an `<artifact>` tag. */
export function markdown(text, embed) {
  return h(".prose", blocks(text.replaceAll("\t", "    ").split(/\r\n?|\n/), embed, 0));
}

function blocks(lines, embed, depth) {
  if (depth > DEEPEST) return [h("p", lines.join("\n"))];
  const nodes = [];
  let at = 0;
  const take = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isTable = () => lines[at].includes("|") && lines[at + 1]?.includes("|") && isDivider(lines[at + 1]);
  const isProse = (line) => line.trim() && ![FENCE, HEADING, RULE, QUOTE, ITEM].some((mark) => mark.test(line));

  while (at < lines.length) {
    const line = lines[at];
    let found;
    if (!line.trim()) {
      at++;
    } else if ((found = FENCE.exec(line))) {
      at++;
      nodes.push(h("pre", h("code", take((next) => !next.trim().startsWith(found[1])).join("\n"))));
      at++;
    } else if ((found = HEADING.exec(line))) {
      // The page and the question hold the first two levels.
      nodes.push(h(`h${Math.max(3, found[1].length)}`, inline(found[2], embed)));
      at++;
    } else if (RULE.test(line)) {
      nodes.push(h("hr"));
      at++;
    } else if (QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((each) => each.replace(QUOTE, ""));
      nodes.push(h("blockquote", blocks(quoted, embed, depth + 1)));
    } else if ((found = ITEM.exec(line))) {
      const [indent, start] = [found[1].length, parseInt(found[2], 10)];
      const list = Number.isNaN(start) ? h("ul") : h("ol", { start });
      const isInside = (next) => !next.trim() || next.search(/\S/) > indent + 1;
      while ((found = ITEM.exec(lines[at] ?? "")) && /\d/.test(found[2]) === (list.tagName === "OL")) {
        const width = found[0].length;
        const first = lines[at++].slice(width);
        const rest = take(isInside).map((each) => each.slice(Math.min(width, Math.max(0, each.search(/\S/)))));
        list.append(h("li", blocks([first, ...rest], embed, depth + 1)));
      }
      nodes.push(list);
    } else if (isTable()) {
      const [head, divider] = [lines[at++], lines[at++]];
      nodes.push(table([head, divider, ...take((next) => next.includes("|"))].map(cells), embed));
    } else {
      nodes.push(paragraphs(inline(take((next) => isProse(next) && !isTable()).join("\n"), embed)));
    }
  }
  return nodes;
}

const cells = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());

const isDivider = (line) => cells(line).every((cell) => DIVIDER.test(cell));

function table([head, divider, ...rows], embed) {
  const aligned = (i) => ({ class: /^-+:$/.test(divider[i]) ? "numeric" : "" });
  const row = (tag, texts) =>
    h(
      "tr",
      texts.map((text, i) => h(tag, aligned(i), inline(text, embed))),
    );
  return h(
    ".card.scroll",
    h(
      "table",
      h("thead", row("th", head)),
      h(
        "tbody",
        rows.map((each) => row("td", each)),
      ),
    ),
  );
}

/** An artifact in the middle of a paragraph parts it in two. */
function paragraphs(nodes) {
  const parts = [h("p")];
  for (const node of nodes) {
    if (node.tagName === "FIGURE") parts.push(node, h("p"));
    else parts.at(-1).append(parts.at(-1).textContent || typeof node !== "string" ? node : node.trimStart());
  }
  return parts.filter((part) => part.tagName === "FIGURE" || /[^\s.]/.test(part.textContent));
}

function inline(text, embed, depth = 0) {
  if (depth > DEEPEST) return [text];
  const inner = (part) => inline(part, embed, depth + 1);
  const nodes = [];
  let done = 0;
  for (const { 0: whole, index, groups: found } of text.matchAll(INLINE)) {
    nodes.push(text.slice(done, index));
    done = index + whole.length;
    if (found.escaped) nodes.push(found.escaped);
    else if (found.code) nodes.push(h("code", found.code));
    else if (found.artifact) nodes.push(embed(found.artifact));
    else if (found.image) nodes.push(h("span.muted", `[Image not loaded: ${found.label} (${found.target})]`));
    else if (found.target) nodes.push(link(found.target, found.label) ?? whole);
    else if (found.bare) nodes.push(link(found.bare, "") ?? whole);
    else if (found.both) nodes.push(h("strong", h("em", inner(found.both))));
    else if (found.del) nodes.push(h("del", inner(found.del)));
    else if (found.em ?? found.em2) nodes.push(h("em", inner(found.em ?? found.em2)));
    else nodes.push(h("strong", inner(found.strong ?? found.strong2)));
  }
  return [...nodes, text.slice(done)];
}

/** The address is the link, as the browser reads it, so a label can't pass for another place. */
function link(target, label) {
  if (!/^https?:\/\//i.test(target) || !URL.canParse(target)) return null;
  const { href } = new URL(target);
  const anchor = h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
  return label && label !== target ? h("span", `${label} (`, anchor, ")") : anchor;
}

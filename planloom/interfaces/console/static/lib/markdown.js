// An answer's Markdown, which the server parses, as DOM nodes. No image is loaded, and a link shows where it leads.

import { fill, h } from "./dom.js";
import { render } from "./render.js";

const MAX_CACHED = 200;
const PLAIN_TAGS = new Set("blockquote code em hr li pre s strong tbody thead tr ul".split(" "));
const BARE_ADDRESS = /(\bhttps?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?)"'*_])/i;

// By text: `{done, tree}`. A thread is redrawn often, and its answers don't change.
const cache = new Map();

function parse(text) {
  if (cache.has(text)) return cache.get(text);
  if (cache.size >= MAX_CACHED) cache.delete(cache.keys().next().value);
  const entry = {};
  entry.done = render("markdown", { text }).then((tree) => {
    entry.tree = tree;
    if (!tree) cache.delete(text);
  });
  cache.set(text, entry);
  return entry;
}

/** Once this has resolved, `markdown` draws the text in its final form at once. */
export const preload = (text) => parse(text).done;

/**
 * Plain text at first, unless it was preloaded. `embed(identifier)` gives what replaces an `<artifact>` tag, and
 * `onRedraw` is called if that happens after this has returned.
 */
export function markdown(text, embed, onRedraw = () => {}) {
  const element = h(".prose", h("p", text));
  const entry = parse(text);
  const draw = () => {
    if (!entry.tree) return;
    const blocks = nodes(entry.tree, embed);
    // Text with no markup is left in place, and with it the reader's selection.
    const isSame = blocks.length === 1 && blocks[0].tagName === "P" && !blocks[0].childElementCount;
    if (!isSame || blocks[0].textContent !== text.trim()) fill(element, blocks);
  };
  if (entry.tree) draw();
  else entry.done.then(draw).then(onRedraw);
  return element;
}

const nodes = (tree, embed) => tree.flatMap((node) => (typeof node === "string" ? linked(node) : build(node, embed)));

/** Only the tags and attributes that are named here reach the page. */
function build({ tag, children, href, src, start, style }, embed) {
  if (tag === "artifact") return embed(children[0]);
  if (tag === "img") return h("span.muted", `[Image not loaded: ${children[0]} (${src})]`);
  if (tag === "code") return h("code", children);
  const content = nodes(children, embed);
  if (tag === "p") return paragraphs(content);
  if (tag === "a") return labelled(content, href);
  if (tag === "ol") return h("ol", { start }, content);
  if (tag === "table") return h(".card.scroll", h("table", content));
  if (tag === "th" || tag === "td") return h(tag, { class: style === "text-align:right" ? "numeric" : "" }, content);
  // The page and the question hold the first two levels.
  if (/^h[1-6]$/.test(tag)) return h(`h${Math.max(3, tag[1])}`, content);
  return PLAIN_TAGS.has(tag) ? h(tag, content) : content;
}

/** An artifact in the middle of a paragraph splits it in two. */
function paragraphs(content) {
  const parts = [h("p")];
  for (const node of content) {
    if (node.tagName === "FIGURE") parts.push(node, h("p"));
    else parts.at(-1).append(parts.at(-1).hasChildNodes() || typeof node !== "string" ? node : node.trimStart());
  }
  return parts.length > 1 ? parts.filter((part) => part.tagName !== "P" || /[^\s.]/.test(part.textContent)) : parts;
}

const linked = (text) => text.split(BARE_ADDRESS).map((part, i) => (i % 2 ? link(part) : part));

/** The address is the link, so a label can't pass for another place. */
function labelled(content, address) {
  const label = h("span", content);
  return label.textContent && label.textContent !== address ? h("span", label, " (", link(address), ")") : link(address);
}

/** Shown as the browser reads it. Anything but a web address stays text. */
function link(address) {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return address;
  const { href } = new URL(address);
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
}

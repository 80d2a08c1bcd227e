// The parts that pages are made of.

import { withQuery } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

export const PAGE_SIZE = 50;

/** `crumb` is `[label, address]` of the page above. */
export function page({ title, crumb, about, actions }, ...content) {
  const words = h(
    ".stack",
    crumb && h("a.crumb", { href: crumb[1] }, icon("previous", "chevron"), crumb[0]),
    h("h1", title),
    about && meta(about),
  );
  return h(".page", h("header.page-head", words, h(".row", actions)), content);
}

export const meta = (...parts) =>
  h(
    ".meta",
    parts
      .flat()
      .filter(Boolean)
      .map((part) => (part.classList?.contains("badge") ? part : h("span", part))),
  );

export const card = (title, content, actions) =>
  h("section.card", { "aria-label": title }, h(".card-head", h("h2", title), h(".row", actions)), content);

export const split = (main, side) => h(".split", h(".stack", main), side && h(".stack", side));

/** `pairs` are `[name, value]`. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

export const bullets = (texts) =>
  h(
    "ul",
    texts.map((text) => h("li", text)),
  );

/** Each of `rows` is a link, then remarks. */
export const links = (rows) =>
  h(
    "ul.links",
    rows.map((row) => h("li", row)),
  );

/** `columns` maps a heading to `[cell(item), class]`. */
export function listing(columns, items) {
  const all = Object.entries(columns);
  const head = h(
    "tr",
    all.map(([name, [, kind]]) => h("th", { scope: "col", class: kind }, name)),
  );
  const row = (item) =>
    h(
      "tr",
      all.map(([, [cell, kind]]) => h("td", { class: kind }, cell(item))),
    );
  return h(".scroll", h("table.listing", h("thead", head), h("tbody", items.map(row))));
}

/** Links to what comes before and after one part of a list. */
export function moreLinks(address, query, { offset, total }, { size = PAGE_SIZE, labels = ["Previous", "Next"] } = {}) {
  const link = (label, start) => button(label, withQuery(address, { ...query, offset: Math.max(0, start) || null }));
  return h(
    ".row.end",
    offset > 0 && link(labels[0], offset - size),
    offset + size < total && link(labels[1], offset + size),
  );
}

// A table of any length. The server pages and sorts it, so the browser only ever holds one page.

import { announce, fill, h } from "../lib/dom.js";
import { counted, number, valueText } from "../lib/format.js";
import { button, fold } from "./controls.js";
import { failure } from "./notices.js";

const NUMERIC = /^(int|float|Decimal)\b/;
const LONGEST_SHOWN = 240;

/** Any value as text. A long one is folded. */
export function cell(value) {
  if (value === null) return h("span.nothing", "null");
  const text = valueText(value);
  if (text.length <= LONGEST_SHOWN) return h(".cell", text);
  const start = h("span", `${text.slice(0, LONGEST_SHOWN)}… `);
  const rest = fold("Whole value", text);
  rest.addEventListener("toggle", () => (start.hidden = rest.open));
  return h(".cell", start, rest);
}

/** Controls that call `onMove(offset)`. `show(offset, total)` says where they are. */
export function pager(size, noun, onMove) {
  let [current, last] = [0, 0];
  const move = (page) => onMove(Math.min(Math.max(page, 0), last) * size);
  const arrow = (label, symbol, target) =>
    button(`${label} page`, () => move(target()), { kind: "quiet", symbol, bare: true });
  const back = [arrow("First", "first", () => 0), arrow("Previous", "previous", () => current - 1)];
  const forward = [arrow("Next", "next", () => current + 1), arrow("Last", "last", () => last)];
  const input = h("input.input", { type: "number", min: 1, onchange: () => move(Math.trunc(input.value) - 1) });
  const [range, pages] = [h("span", { role: "status" }), h("span")];
  const controls = h(".row", back, h("label", "Page", input, pages), forward);
  const show = (offset, total) => {
    [current, last] = [Math.floor(offset / size), Math.max(0, Math.ceil(total / size) - 1)];
    const part = last ? `${number(offset + 1)}–${number(Math.min(offset + size, total))} of ` : "";
    range.textContent = part + counted(total, noun);
    pages.textContent = `of ${number(last + 1)}`;
    input.value = current + 1;
    controls.hidden = !last;
    for (const each of back) each.ariaDisabled = current === 0;
    for (const each of forward) each.ariaDisabled = current === last;
  };
  return { element: h(".card-foot.pager", range, controls), show };
}

/** `load({offset, limit, sort, descending})` gives `{columns, rows, offset, total}`. */
export async function dataTable(label, wanted, load) {
  const first = await load({ offset: 0, limit: wanted });
  // The server gives fewer rows of a very wide table.
  const size = first.rows.length < first.total ? first.rows.length : wanted;
  let view = { offset: 0, limit: size };
  let latest;
  const kinds = first.columns.map(({ type }) => (NUMERIC.test(type) ? "numeric" : ""));
  const heads = first.columns.map(({ name, type, sortable }, i) => {
    const sorter = { type: "button", title: `${type}: click to sort`, onclick: () => sortBy(name) };
    return h(
      "th",
      { scope: "col", class: kinds[i] },
      sortable ? h("button", sorter, name) : h("div", { title: type }, name),
    );
  });
  const [body, problem] = [h("tbody"), h("div")];
  const table = h("table.grid", { "aria-label": label }, h("thead", h("tr", heads)), body);
  const pages = pager(size, "row", (offset) => change({ offset }));

  function draw(page) {
    const isCut = new Set(page.cut_cells.map(String));
    const shown = (value, row, i) => [
      cell(value),
      isCut.has(`${row},${i}`) && h(".nothing", "Cut short: download for the rest"),
    ];
    fill(
      body,
      page.rows.map((values, row) =>
        h(
          "tr",
          values.map((value, i) => h("td", { class: kinds[i] }, shown(value, row, i))),
        ),
      ),
    );
    const order = view.descending ? "descending" : "ascending";
    heads.forEach((head, i) => (head.ariaSort = first.columns[i].name === view.sort ? order : null));
    pages.show(page.offset, page.total);
  }

  async function change(part) {
    const asked = (latest = { ...(latest ?? view), ...part });
    table.ariaBusy = "true";
    const [page, error] = await load(asked).then(
      (loaded) => [loaded],
      (refusal) => [null, refusal],
    );
    if (asked !== latest) return;
    [latest, table.ariaBusy] = [null, null];
    fill(problem, error && h(".card-body", failure(error)));
    if (error) return;
    view = asked;
    draw(page);
  }

  /** Ascending, descending, then as stored. */
  async function sortBy(name) {
    const { sort, descending } = latest ?? view;
    await change({
      offset: 0,
      sort: sort === name && descending ? null : name,
      descending: sort === name && !descending,
    });
    announce(
      view.sort ? `Sorted by ${view.sort}, ${view.descending ? "descending" : "ascending"}` : "In the stored order",
    );
  }

  draw(first);
  const narrowed =
    first.cut.includes("columns") && h(".card-foot", "Not every column is shown in full. Download it for the rest.");
  return [problem, h(".scroll", table), narrowed, pages.element];
}

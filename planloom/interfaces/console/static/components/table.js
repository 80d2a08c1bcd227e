// A table of any length. The server pages and sorts it, so the browser only ever holds one page.

import { announce, fill, h } from "../lib/dom.js";
import { counted, number, valueText } from "../lib/format.js";
import { isUnitInCells, numberFormat } from "../lib/numbers.js";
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

const kindOf = ({ type }) => (NUMERIC.test(type) ? "numeric" : "");

const heading = ({ name, unit }) => [name, unit && !isUnitInCells(unit) && h("span.unit", ` (${unit})`)];

/** A page's rows. A number that is shown rounded, or with its unit, gives its stored value on hover. */
function tableRows({ columns, rows, cut_cells = [] }) {
  const isCut = new Set(cut_cells.map(String));
  const formats = columns.map(
    (column, i) =>
      kindOf(column) &&
      numberFormat(
        rows.map((row) => row[i]),
        column.unit,
      ),
  );
  const shown = (value, row, i) => {
    const text = formats[i] && formats[i](value);
    return [
      text ? h(".cell", { title: text === String(value) ? null : value }, text) : cell(value),
      isCut.has(`${row},${i}`) && h(".nothing", "Cut short: download for the rest"),
    ];
  };
  const line = (values, row) => values.map((value, i) => h("td", { class: kindOf(columns[i]) }, shown(value, row, i)));
  return rows.map((values, row) => h("tr", line(values, row)));
}

/** The start of a table, with each column's type. */
export function sampleTable(label, page) {
  const head = (column) =>
    h("th", { scope: "col", class: kindOf(column) }, h("div", heading(column), h(".type", column.type)));
  const table = h(
    "table.grid",
    { "aria-label": label },
    h("thead", h("tr", page.columns.map(head))),
    h("tbody", tableRows(page)),
  );
  return h(".scroll", table);
}

/**
 * `load({offset, limit, sort, descending})` gives `{columns, rows, offset, total}`. `start` is the view to begin with,
 * and `onView` is given each later one.
 */
export async function dataTable(label, wanted, load, start, onView) {
  const offset = (start.offset ?? 0) - ((start.offset ?? 0) % wanted);
  const first = await load({ ...start, offset, limit: wanted });
  // The server gives fewer rows of a very wide table.
  const size = offset + first.rows.length < first.total ? first.rows.length : wanted;
  let view = { ...start, offset, limit: size };
  let latest;
  const heads = first.columns.map((column) => {
    const { name, type, sortable } = column;
    const sorter = { type: "button", title: `${type}: click to sort`, onclick: () => sortBy(name) };
    return h(
      "th",
      { scope: "col", class: kindOf(column) },
      sortable ? h("button", sorter, heading(column)) : h("div", { title: type }, heading(column)),
    );
  });
  const [body, problem] = [h("tbody"), h("div")];
  const table = h("table.grid", { "aria-label": label }, h("thead", h("tr", heads)), body);
  const pages = pager(size, "row", (offset) => change({ offset }));

  function draw(page) {
    fill(body, tableRows(page));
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
    onView((view = asked));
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

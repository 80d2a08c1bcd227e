// An artifact in a card: a table, a chart or a text, with its downloads.

import { path, selector, to } from "../lib/address.js";
import { api, download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { drafts } from "../lib/session.js";
import { chart } from "./chart.js";
import { menu } from "./controls.js";
import { badge, cutNote, deferred, notice } from "./notices.js";
import { dataTable } from "./table.js";

const FORMATS = {
  table: { csv: "CSV", excel: "CSV for Excel", xlsx: "Excel", parquet: "Parquet", json: "JSON" },
  chart: { png: "PNG", svg: "SVG", json: "Vega-Lite", csv: "Its data as CSV" },
  text: { txt: "Text", md: "Markdown" },
};

const route = (artifact, part = "") => path`/artifacts/${artifact.identifier}` + part;

// By content, so that a table's order is the same wherever it is shown, and in its download.
const viewName = ({ digest }) => `table ${digest}`;

export function rowsOf(artifact, size) {
  const load = (view) => api.get(route(artifact, "/rows"), { ...selector(artifact), ...view });
  const remember = (view) => drafts.set(viewName(artifact), view);
  return dataTable(artifact.title, size, load, drafts.get(viewName(artifact)) ?? {}, remember);
}

async function picture(artifact, size) {
  const instead = (message) =>
    h(
      "div",
      h(".card-body", notice("warn", "The chart can't be drawn, so here is its data", message)),
      deferred(() => rowsOf(artifact, size)),
    );
  return chart(artifact.title, route(artifact), selector(artifact), instead);
}

async function text(artifact) {
  const whole = await api.get(route(artifact), selector(artifact));
  return h(".card-body.stack.scroll", h("p.lines", whole.text), cutNote(whole, "text"));
}

export const contentOf = (artifact, size) =>
  deferred(() => ({ table: rowsOf, chart: picture, text })[artifact.kind](artifact, size));

export function downloads(artifact, kind) {
  const save = (choice) => () => {
    // Excel expects the decimal mark of the machine's own locale.
    const decimal = (0.5).toLocaleString().includes(",") ? "," : ".";
    const [format, dialect] = choice === "excel" ? ["csv", { excel: true, decimal }] : [choice];
    const isOfRows = artifact.kind === "table" || format === "csv";
    const { sort, descending } = (isOfRows && drafts.get(viewName(artifact))) || {};
    const query = { ...selector(artifact), format, ...dialect, sort, descending };
    return download(route(artifact, "/download"), query, `${artifact.identifier}.${format}`);
  };
  const items = Object.entries(FORMATS[artifact.kind]).map(([format, name]) => [name, save(format)]);
  return menu("Download", items, { kind, symbol: "download" });
}

export const versionBadge = ({ version }) => (version ? badge(`v${version}`) : badge("Only in its run", "warn"));

export function artifactCard(artifact) {
  const title = h(
    ".row",
    h("a.artifact-title", { href: artifact.through ? null : to.artifact(artifact) }, artifact.title || artifact.identifier),
    versionBadge(artifact),
  );
  return h(
    "figure.card.artifact",
    h("figcaption.card-head", title, downloads(artifact, "quiet")),
    contentOf(artifact, 10),
  );
}

// An artifact in a card: a table, a chart or a text, with its downloads.

import { path, selector, to } from "../lib/address.js";
import { api, download, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { theme } from "../lib/theme.js";
import { menu } from "./controls.js";
import { badge, cutNote, deferred, notice } from "./notices.js";
import { dataTable } from "./table.js";

const FORMATS = {
  table: { csv: "CSV", xlsx: "Excel", parquet: "Parquet", json: "JSON" },
  chart: { png: "PNG", svg: "SVG", json: "Vega-Lite", csv: "Its data as CSV" },
  text: { txt: "Text", md: "Markdown" },
};

const route = (artifact, part = "") => path`/artifacts/${artifact.identifier}` + part;

export const rowsOf = (artifact, size) =>
  dataTable(artifact.title, size, (view) => api.get(route(artifact, "/rows"), { ...selector(artifact), ...view }));

/** The server draws it, and an image can't run a script. Where it can't be drawn, its data is shown instead. */
async function chart(artifact, size) {
  const query = () => ({ ...selector(artifact), theme: theme() });
  const image = h("img", { alt: `Chart: ${artifact.title}`, src: url(route(artifact, "/chart"), query()) });
  try {
    await image.decode();
  } catch (error) {
    const { message } = await api.get(route(artifact, "/chart"), query()).then(
      () => error,
      (refusal) => refusal,
    );
    return [
      h(".card-body", notice("warn", "The chart can't be drawn, so here is its data", message)),
      await rowsOf(artifact, size),
    ];
  }
  return h(".chart", image);
}

addEventListener("planloom:theme", () => {
  for (const image of document.querySelectorAll(".chart img"))
    image.src = image.src.replace(/([?&]theme=)\w+/, `$1${theme()}`);
});

async function text(artifact) {
  const whole = await api.get(route(artifact), selector(artifact));
  return h(".card-body.stack.scroll", h("p.lines", whole.text), cutNote(whole, "text"));
}

export const contentOf = (artifact, size) =>
  deferred(() => ({ table: rowsOf, chart, text })[artifact.kind](artifact, size));

export function downloads(artifact, kind) {
  const save = (format) => () =>
    download(route(artifact, "/download"), { ...selector(artifact), format }, `${artifact.identifier}.${format}`);
  const items = Object.entries(FORMATS[artifact.kind]).map(([format, name]) => [name, save(format)]);
  return menu("Download", items, { kind, symbol: "download" });
}

export const versionBadge = ({ version }) => (version ? badge(`v${version}`) : badge("Only in its run", "warn"));

export function artifactCard(artifact) {
  const title = h(
    ".row",
    h("a.artifact-title", { href: to.artifact(artifact) }, artifact.title || artifact.identifier),
    versionBadge(artifact),
  );
  return h(
    "figure.card.artifact",
    h("figcaption.card-head", title, downloads(artifact, "quiet")),
    contentOf(artifact, 10),
  );
}

// What the planner knows: the sources, their tables and columns, how they join, and the tools.

import { button, fold } from "../components/controls.js";
import { icon } from "../components/icons.js";
import { bullets, card, listing, meta, page } from "../components/layout.js";
import { badge, empty, notice, toast, warnings } from "../components/notices.js";
import { to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number, valueText } from "../lib/format.js";
import { numberFormat } from "../lib/numbers.js";
import { refresh } from "../lib/router.js";
import { server } from "../lib/session.js";

const MOST_OPENED = 3;

function examples({ values, samples, range, unit }) {
  const shown = [values, range, samples].find((each) => each.length) ?? [];
  const format = unit ? numberFormat(shown, unit) : () => null;
  return shown.map((value) => format(value) ?? valueText(value)).join(shown === range ? " to " : unit ? "; " : ", ");
}

function columns(table, relationships) {
  const refers = (name) =>
    relationships
      .filter((link) => link.table === table.sql_name && link.columns.includes(name))
      .map((link) =>
        badge(`→ ${link.target}.${link.target_columns[link.columns.indexOf(name)]} (${link.origin})`, "info"),
      );
  const named = ({ name, comment, text_because }) => [
    h(".row", h("code", name), table.primary_key.includes(name) && badge("Key"), refers(name)),
    comment && h(".muted.small", comment),
    text_because && h(".muted.small", `It is text because of the cell "${text_because}".`),
  ];
  return listing(
    {
      Column: [named, "main most"],
      Type: [({ type, unit }) => [type, " ", unit && badge(unit, "info")]],
      Empty: [({ nulls }) => nulls > 0 && `${number(nulls)} of ${number(table.sampled_rows)}`, "numeric"],
      Holds: [(column) => h(".examples", { title: examples(column) }, examples(column))],
    },
    table.columns,
  );
}

const remarks = ({ notes, doubts, family, sql }) => [
  sql && h("pre.quoted", sql),
  doubts.length > 0 && notice("warn", "Doubts", bullets(doubts)),
  notes.length > 0 && notice("plain", "Notes", bullets(notes)),
  family && h("p.muted", "Its rows are also in ", h("code", family), "."),
];

function storedEntry(artifact, open) {
  const summary = h(
    "summary",
    icon("next", "chevron"),
    h("code", h("strong", `artifacts.${artifact.identifier}`)),
    artifact.thread && badge("In one thread"),
    h("span.gist", artifact.title),
    meta(counted(artifact.row_count, "row"), counted(artifact.columns.length, "column")),
  );
  const body = h(".stack");
  const described = { Column: [({ name }) => h("code", name), "main most"], Type: [({ type }) => type] };
  const ontoggle = () =>
    fill(body, listing(described, artifact.columns), h("a", { href: to.artifact(artifact) }, "Open the table"));
  return h("details.entry", { open, ontoggle }, summary, body);
}

/** Its columns are drawn when it is opened: a catalog may have thousands of tables. */
function tableEntry(table, relationships, open) {
  const body = h(".stack");
  const size = meta(
    table.row_count !== null && counted(table.row_count, "row"),
    counted(table.columns.length, "column"),
  );
  const summary = h(
    "summary",
    icon("next", "chevron"),
    h("code", h("strong", table.sql_name)),
    table.is_view && badge("View"),
    table.problem && badge("Unreadable", "bad"),
    table.doubts.length > 0 && badge(counted(table.doubts.length, "doubt"), "warn"),
    h("span.gist", table.comment ?? table.notes[0]),
    size,
  );
  const ontoggle = () =>
    fill(
      body,
      table.problem && notice("bad", null, table.problem),
      table.comment,
      remarks(table),
      columns(table, relationships),
    );
  return h("details.entry", { open, ontoggle }, summary, body);
}

export async function catalogPage({ query, signal }) {
  const catalog = await api.get("/catalog", {}, signal);
  const hasTables = catalog.sources.length + catalog.artifacts.length > 0;
  const list = h(".stack");
  const search = h("input.input.short", {
    type: "search",
    "aria-label": "Find a table or column",
    placeholder: "Find a table or column",
    value: query.find ?? "",
    oninput: draw,
  });

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const matches = ({ sql_name, identifier, title = "", columns }) =>
      [sql_name ?? `artifacts.${identifier}`, title, ...columns.map(({ name }) => name)].some((name) =>
        name.toLowerCase().includes(wanted),
      );
    const stored = catalog.artifacts.filter(matches);
    const found = catalog.sources
      .map((source) => [source, source.tables.filter(matches)])
      .filter(([, tables]) => tables.length || !wanted);
    const open = found.flatMap(([, tables]) => tables).length + stored.length <= MOST_OPENED;
    const source = ([{ name, kind, writable, description, problem, skipped }, tables]) =>
      card(
        name,
        [
          (description || problem) && h(".card-body.stack", description, problem && notice("bad", null, problem)),
          skipped.length > 0 && h(".card-body", fold(`Not read: ${counted(skipped.length, "file")}`, bullets(skipped))),
          tables.map((table) => tableEntry(table, catalog.relationships, open)),
        ],
        [writable && badge("Writable", "warn"), badge(kind)],
      );
    const none = hasTables
      ? empty("catalog", "Nothing matches", "No table or column has that in its name.")
      : empty("catalog", "No sources yet", [
          "Declare one under ",
          h("code", "[sources]"),
          " in planloom.toml, or start the server with ",
          h("code", "--source NAME=PATH_OR_URL"),
          ".",
        ]);
    const uploads =
      stored.length > 0 &&
      card(
        "Uploaded and stored tables",
        stored.map((each) => storedEntry(each, open)),
      );
    fill(list, found.length || uploads ? [found.map(source), uploads] : h(".card", none));
  }

  const reread = async () => {
    await api.get("/catalog", { refresh: true });
    await refresh();
    toast("good", "The sources were read again.");
  };
  draw();
  return page(
    {
      title: "Catalog",
      about: "What the planner knows of your data",
      actions: hasTables && [search, button("Refresh", reread, { symbol: "replay" })],
    },
    warnings(catalog.warnings),
    list,
    server.tools.length > 0 &&
      card(
        "Tools and actions",
        h(
          ".card-body.row",
          server.tools.map((name) => badge(h("code", name))),
        ),
      ),
  );
}

// What the planner knows: the sources, their tables and columns, how they join, and the tools.

import { button } from "../components/controls.js";
import { icon } from "../components/icons.js";
import { card, listing, meta, page } from "../components/layout.js";
import { badge, empty, notice, toast, warnings } from "../components/notices.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, valueText } from "../lib/format.js";
import { refresh } from "../lib/router.js";
import { server } from "../lib/session.js";

const MOST_OPENED = 3;

function examples({ values, samples, range }) {
  if (values.length) return values.map((value) => valueText(value)).join(", ");
  return range.length ? range.join(" to ") : samples.map((value) => valueText(value)).join(", ");
}

function columns(table, relationships) {
  const refers = (name) =>
    relationships
      .filter((link) => link.table === table.sql_name && link.columns.includes(name))
      .map((link) =>
        badge(`→ ${link.target}.${link.target_columns[link.columns.indexOf(name)]} (${link.origin})`, "info"),
      );
  const named = ({ name, comment }) => [
    h(".row", h("code", name), table.primary_key.includes(name) && badge("Key"), refers(name)),
    comment && h(".muted.small", comment),
  ];
  return listing(
    {
      Column: [named, "main most"],
      Type: [(column) => column.type],
      Holds: [(column) => h(".examples", { title: examples(column) }, examples(column))],
    },
    table.columns,
  );
}

/** Its columns are drawn when it is opened: a catalog may have thousands of tables. */
function tableEntry(table, relationships, open) {
  const body = h(".stack");
  const size = meta(table.row_count !== null && counted(table.row_count, "row"), counted(table.columns.length, "column"));
  const summary = h(
    "summary",
    icon("next", "chevron"),
    h("code", h("strong", table.sql_name)),
    table.is_view && badge("View"),
    table.problem && badge("Unreadable", "bad"),
    h("span.gist"),
    size,
  );
  const ontoggle = () =>
    fill(body, table.problem && notice("bad", null, table.problem), table.comment, columns(table, relationships));
  return h("details.entry", { open, ontoggle }, summary, body);
}

export async function catalogPage({ query, signal }) {
  const catalog = await api.get("/catalog", {}, signal);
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
    const matches = (table) =>
      [table.sql_name, ...table.columns.map(({ name }) => name)].some((name) => name.toLowerCase().includes(wanted));
    const found = catalog.sources
      .map((source) => [source, source.tables.filter(matches)])
      .filter(([, tables]) => tables.length || !wanted);
    const open = found.flatMap(([, tables]) => tables).length <= MOST_OPENED;
    const source = ([{ name, kind, writable, description, problem }, tables]) =>
      card(
        name,
        [
          (description || problem) && h(".card-body.stack", description, problem && notice("bad", null, problem)),
          tables.map((table) => tableEntry(table, catalog.relationships, open)),
        ],
        [writable && badge("Writable", "warn"), badge(kind)],
      );
    const none = catalog.sources.length
      ? empty("catalog", "Nothing matches", "No table or column has that in its name.")
      : empty("catalog", "No sources yet", [
          "Declare one under ",
          h("code", "[sources]"),
          " in planloom.toml, or start the server with ",
          h("code", "--source NAME=PATH_OR_URL"),
          ".",
        ]);
    fill(list, found.length ? found.map(source) : h(".card", none));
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
      actions: catalog.sources.length > 0 && [search, button("Refresh", reread, { symbol: "replay" })],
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

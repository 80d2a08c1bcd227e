// Where an artifact came from, as a tree: back through runs, queries and earlier artifacts to the sources.

import { to, withQuery } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { meta } from "./layout.js";
import { cutNote } from "./notices.js";

// Past this, a version's own page has the rest.
const DEEPEST = 4;
const ORIGINS = { copy: "a kept copy", import: "imported", deleted_run: "its run was deleted", deleted: "deleted" };

export function lineage(graph) {
  const byId = new Map(graph.versions.map((version) => [version.id, version]));
  const drawn = new Set();
  const branch = (items) => items.length > 0 && h("ul", items);

  function version(id, depth) {
    const node = byId.get(id);
    if (!node) return null;
    const label = node.version ? `${node.identifier} v${node.version}` : node.identifier;
    const name = node.origin === "deleted" ? label : h("a", { href: to.artifact(node) }, label);
    const origin = ORIGINS[node.origin] ?? h("a", { href: to.run(node.run_id) }, "stored by a run");
    const isFirst = !drawn.has(id) && depth < DEEPEST;
    drawn.add(id);
    const sources = () =>
      node.copy_of ? [version(node.copy_of, depth + 1)] : node.inputs.map((each) => input(each, depth));
    return h("li", meta(h("strong", name), origin), isFirst && branch(sources()));
  }

  function input({ name, line, count, sql, tables, artifacts }, depth) {
    const table = (each) => h("li", "Table ", h("a", { href: withQuery("#/catalog", { find: each }) }, each));
    return h(
      "li",
      meta(h("code", name), line && `line ${line}`, count > 1 && `${number(count)} times`),
      sql && h("pre", sql.replace(/\s+/g, " ")),
      branch([...tables.map(table), ...artifacts.map((id) => version(id, depth + 1))]),
    );
  }

  return h(".card-body.stack", h("ul.tree", version(graph.versions[0].id, 0)), cutNote(graph, "versions"));
}

// What changed from one run to another, and why.

import { diffView, unifiedView } from "../components/code.js";
import { button } from "../components/controls.js";
import { card, facts, meta, page } from "../components/layout.js";
import { notice, statusBadge } from "../components/notices.js";
import { cell } from "../components/table.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, when, words } from "../lib/format.js";

function sampleRows({ added_sample, removed_sample, changed_sample }) {
  const plain = (row) => Object.entries(row).map(([name, value]) => [name, cell(value)]);
  const changes = ({ before, after }) =>
    Object.keys(before).map((name) => [
      name,
      h(".row", h("del.bad", cell(before[name])), h("ins.good", cell(after[name]))),
    ]);
  const rows = [
    ...changed_sample.map((change) => ["changed", new Map([...plain(change.key), ...changes(change)])]),
    ...added_sample.map((row) => ["added", new Map(plain(row))]),
    ...removed_sample.map((row) => ["removed", new Map(plain(row))]),
  ];
  const names = [...new Set(rows.flatMap(([, cells]) => [...cells.keys()]))];
  const line = ([change, cells]) =>
    h(
      "tr",
      h("td", statusBadge(change)),
      names.map((name) => h("td", cells.get(name))),
    );
  const head = h(
    "tr",
    ["Row", ...names].map((name) => h("th", { scope: "col" }, name)),
  );
  return rows.length > 0 && h(".scroll", h("table", h("thead", head), h("tbody", rows.map(line))));
}

function tableChanges(table) {
  const kinds = ["added", "removed", "changed"];
  const remarks = [
    kinds.map((kind) => `${number(table[kind])} ${kind}`).join(", "),
    kinds.some((kind) => table[kind] > table[`${kind}_sample`].length) && "a sample is shown",
    table.key.length > 0 && `matched by ${table.key.join(", ")}`,
    table.reordered && "the rows are in another order",
    table.columns_reordered && "the columns are in another order",
    ...table.columns_added.map((name) => `new column ${name}`),
    ...table.columns_removed.map((name) => `no column ${name}`),
    ...Object.entries(table.columns_retyped).map(([name, types]) => `${name} went from ${types.join(" to ")}`),
  ];
  return [sampleRows(table), h(".card-foot", meta(remarks))];
}

const padded = (title, content) => card(title, h(".card-body.stack", content));

export async function diffPage({ params, signal }) {
  const [diff, a, b] = await Promise.all(
    [path`/runs/${params.id}/diff/${params.other}`, path`/runs/${params.id}`, path`/runs/${params.other}`].map(
      (address) => api.get(address, {}, signal),
    ),
  );
  const end = (label, run) => [
    label,
    meta(statusBadge(run.status), h("a", { href: to.run(run.id) }, h("code", run.id)), when(run.created)),
  ];
  const cause = ([name, { evidence }]) =>
    h(
      ".stack.tight",
      h("h3", words(name)),
      name === "code" ? diffView(a.plan.source, b.plan.source) : h("pre", evidence),
    );
  const artifact = ([identifier, { change, table, text, note }]) => {
    const version = (label, run) =>
      Object.hasOwn(run.artifacts, identifier) &&
      button(label, to.artifact(run.artifacts[identifier]), { kind: "quiet" });
    const content = [
      table && tableChanges(table),
      (text || note) && h(".card-body.stack", text && unifiedView(text), note),
    ];
    return card(identifier, content, [version("Before", a), version("After", b), statusBadge(change)]);
  };
  const causes = Object.entries(diff.causes);
  return page(
    {
      title: "What changed",
      crumb: ["Run", to.run(b.id)],
      actions: button("Swap them", to.diff(b.id, a.id), { symbol: "compare" }),
    },
    h(
      ".stack",
      facts([end("From", a), end("To", b)]),
      diff.identical && notice("good", "The runs are identical", "They have the same status, output and artifacts."),
      diff.cut.length > 0 && notice("plain", null, "The differences are long, so some are shortened."),
      causes.length > 0 && padded("Why", causes.map(cause)),
      diff.errors[0] !== diff.errors[1] && padded("Error", diffView(diff.errors[0] ?? "", diff.errors[1] ?? "")),
      !diff.identical && Object.entries(diff.artifacts).map(artifact),
      diff.output && padded("Output", unifiedView(diff.output)),
      diff.calls && padded("Calls", h("pre", diff.calls)),
    ),
  );
}

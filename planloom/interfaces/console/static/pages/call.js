// The rows of a primitive's call, where a person corrects a model's answer.

import { button, checkbox, field } from "../components/controls.js";
import { removeButton } from "../components/corrections.js";
import { dialog } from "../components/dialog.js";
import { PAGE_SIZE, listing, moreLinks, page } from "../components/layout.js";
import { matchEditor, matched } from "../components/matches.js";
import { badge, cutNote, empty } from "../components/notices.js";
import { cell } from "../components/table.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { counted, typedJson, valueText, words } from "../lib/format.js";
import { refresh } from "../lib/router.js";

/** The control for a row's answer, and a function that reads it. */
function editor(call, answer) {
  if (call.json_schema !== null) {
    const input = h("textarea.input.mono", { required: true, rows: 6, value: JSON.stringify(answer, null, 2) });
    return [field("Value, as JSON", input, "It must fit the call's schema."), () => typedJson(input.value)];
  }
  const { labels } = call;
  if (labels === null) {
    const input = h("textarea.input", { required: true, rows: 4, value: answer ?? "" });
    return [field(call.primitive === "summarize" ? "Summary" : "Answer", input), () => input.value];
  }
  if (call.allow_multiple) {
    const boxes = labels.map((label) => checkbox(label, { checked: answer?.includes(label) }));
    return [
      h(
        "fieldset.stack.tight",
        h("legend", "Labels"),
        boxes.map(([label]) => label),
      ),
      () => labels.filter((_, i) => boxes[i][1].checked),
    ];
  }
  const input = h(
    "select.input",
    { required: true, value: answer ?? "" },
    labels.map((label) => h("option", { value: label }, label)),
  );
  return [field("Label", input), () => input.value];
}

const plainly = (answer) => (answer === null ? h("span.nothing", "No answer") : cell(answer));

/** A run keeps the answer that it had. A correction made since is shown beside that, with a way to use it. */
function answerOf({ answer, candidate, error, corrected, learned, correction }, run, isMatch) {
  const shown = (value, itsCandidate) => (isMatch ? matched(itsCandidate, value) : plainly(value));
  const had = error ? h("span.nothing", `No answer: ${error}`) : shown(answer, candidate);
  if (!correction || (corrected && !error && JSON.stringify(correction.value) === JSON.stringify(answer)))
    return h(
      ".row",
      had,
      corrected && badge(correction ? "Corrected" : "Its correction was removed", "info"),
      learned && badge("Learned", "info"),
    );
  return h(
    ".row",
    h("del.muted", had),
    shown(correction.value, correction.candidate),
    badge("Corrected from the next run", "good"),
    h("a.small", { href: to.editor({ run }) }, "Run it again"),
  );
}

export async function callPage({ params, query, signal }) {
  const call = await api.get(path`/calls/${params.call}/rows`, { offset: query.offset, limit: PAGE_SIZE }, signal);
  const rows = call.items.map((row) => ({ ...row, correction: call.corrections[row.row] }));
  const isMatch = call.primitive === "match";

  async function correct(row) {
    const [control, read] = isMatch
      ? await matchEditor(params.call, row)
      : editor(call, row.correction?.value ?? row.answer);
    const correction = await dialog({
      title: "Correct this answer",
      content: [h("blockquote.quoted", valueText(row.input)), control],
      confirm: "Save the correction",
      action: () => api.post(path`/calls/${params.call}/correct`, { value: read(), row: row.row }),
    });
    if (!correction) return;
    await refresh();
    announce("Corrected. Later runs use your answer.");
  }

  const columns = {
    Row: [(row) => row.row, "numeric"],
    Input: [(row) => [cell(row.input), cutNote(row, "input")], "main"],
    Answer: [(row) => answerOf(row, params.id, isMatch), "main"],
    Change: [
      (row) => [
        button("Correct", () => correct(row), {
          kind: "quiet",
          symbol: "edit",
          "aria-label": `Correct row ${row.row}`,
          "data-focus": `correct ${row.row}`,
        }),
        row.correction && removeButton(row.correction, `Remove the correction of row ${row.row}`),
      ],
    ],
  };
  return page(
    {
      title: `${words(call.primitive)}: ${counted(call.total, "row")}`,
      crumb: ["Trace", to.run(params.id, { view: "trace" })],
      about: valueText(call.instructions),
      actions: button("All corrections", "#/notes?view=corrections"),
    },
    rows[0]?.learned && h("p.muted", "Learned labels come first, the least sure at the top."),
    h(
      ".card.answers",
      call.items.length
        ? listing(columns, rows)
        : empty("table", "No rows", "The plan gave this call no inputs."),
    ),
    moreLinks(to.call(params.id, params.call), query, call),
  );
}

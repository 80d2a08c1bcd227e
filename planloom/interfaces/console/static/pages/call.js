// The rows of a primitive's call, where a person corrects a model's answer.

import { button, checkbox, field } from "../components/controls.js";
import { dialog } from "../components/dialog.js";
import { PAGE_SIZE, listing, moreLinks, page } from "../components/layout.js";
import { badge, cutNote, empty, notice } from "../components/notices.js";
import { cell } from "../components/table.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, fill, h } from "../lib/dom.js";
import { counted, typedJson, valueText, words } from "../lib/format.js";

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

const shown = (answer) => (answer === null ? h("span.nothing", "No answer") : cell(answer));

export async function callPage({ params, query, signal }) {
  const call = await api.get(path`/calls/${params.call}/rows`, { offset: query.offset, limit: PAGE_SIZE }, signal);
  const next = h(".stack");
  const places = new Map(
    call.items.map((row) => [row, h(".row", shown(row.answer), row.corrected && badge("Corrected", "info"))]),
  );

  async function correct(row) {
    const [control, read] = editor(call, row.answer);
    const correction = await dialog({
      title: "Correct this answer",
      content: [h("blockquote.quoted", valueText(row.input)), control],
      confirm: "Save the correction",
      action: () => api.post(path`/calls/${params.call}/correct`, { value: read(), row: row.row }),
    });
    if (!correction) return;
    fill(
      places.get(row),
      h("del.muted", shown(row.answer)),
      shown(correction.value),
      badge("From the next run", "good"),
    );
    const again = button("Run it again", to.editor({ run: params.id }), { symbol: "play" });
    fill(
      next,
      notice(
        "good",
        "Corrected",
        "Later runs use your answer and don't ask the model. This run stays as it was.",
        h(".row", again),
      ),
    );
    announce("Corrected. Later runs use your answer.");
  }

  const columns = {
    Row: [(row) => row.row, "numeric"],
    Input: [(row) => [cell(row.input), cutNote(row, "input")], "main"],
    Answer: [(row) => places.get(row), "main"],
    Change: [
      (row) =>
        button("Correct", () => correct(row), {
          kind: "quiet",
          symbol: "edit",
          "aria-label": `Correct row ${row.row}`,
        }),
    ],
  };
  return page(
    {
      title: `${words(call.primitive)}: ${counted(call.total, "row")}`,
      crumb: ["Trace", to.run(params.id, { view: "trace" })],
      about: valueText(call.instructions),
    },
    next,
    h(
      ".card.answers",
      call.items.length
        ? listing(columns, call.items)
        : empty("table", "No rows", "The plan gave this call no inputs."),
    ),
    moreLinks(to.call(params.id, params.call), query, call),
  );
}

// Makes an artifact of a file, after showing how the server reads it.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { OPTION_LABELS, checkedName, forTheForm } from "../lib/messages.js";
import { field, fold } from "./controls.js";
import { confirm, dialog } from "./dialog.js";
import { bullets, meta } from "./layout.js";
import { failure, notice, skeleton, toast, warnings } from "./notices.js";
import { sampleTable } from "./table.js";

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,127}$/u;

function identifierFor(filename, sheet) {
  const [file, table] = [filename.replace(/\.[^.]*(\.gz)?$/i, ""), sheet].map((text) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N}]+/gu, "_")
      .replace(/^_|_$/g, ""),
  );
  // The tables of a CSV file are named after it already.
  const stem = table.startsWith(file)
    ? table.slice(-100)
    : [file.slice(0, 60), table.slice(-60)].filter(Boolean).join("_");
  return /^\p{L}/u.test(stem) ? stem : `file_${stem}`;
}

const options = (choices) => choices.map(([value, label]) => h("option", { value }, label));
const choice = (choices, unset = "Tell from the file") =>
  h("select.input", options([["", unset], ...Object.entries(choices)]));
const typed = (attributes) =>
  h("input.input", { autocomplete: "off", placeholder: "Tell from the file", ...attributes });

/** The reading options. `offer(names)` shows those that apply to the file, and `values()` gives them. */
function readingFields() {
  const inputs = {
    header_row: typed({ type: "number", min: 1 }),
    dates: choice({ "day-first": "Day first: 31/01/2025", "month-first": "Month first: 01/31/2025" }),
    decimal: choice({ ".": "Point: 1,234.50", ",": "Comma: 1.234,50" }),
    delimiter: choice({ ",": "Comma", ";": "Semicolon", tab: "Tab", "|": "Bar" }),
    encoding: typed(),
    tidy: choice({ true: "Set totals aside", false: "Keep every row" }, "As usual"),
    text: h("textarea.input", { rows: 1, placeholder: "A column on each line" }),
  };
  const fields = Object.entries(inputs).map(([name, input]) => [name, field(OPTION_LABELS[name], input)]);
  const element = fold(
    "How to read it",
    h(
      ".fields",
      fields.map(([, each]) => each),
    ),
  );
  const valueOf = (name) =>
    name === "text" ? inputs.text.value.split("\n").filter(Boolean) : inputs[name].value.trim();
  return {
    element,
    values: () => Object.fromEntries(Object.keys(inputs).map((name) => [name, valueOf(name)])),
    offer(names) {
      for (const [name, each] of fields) each.hidden = !names.includes(name);
      element.hidden = !names.length;
    },
    clear() {
      for (const input of Object.values(inputs)) input.value = "";
    },
  };
}

function previewOf({ table, text, notes, warnings: doubts }) {
  const size =
    table &&
    meta(
      counted(table.total, "row"),
      counted(table.columns.length, "column"),
      table.total > table.rows.length && `the first ${table.rows.length} are shown`,
    );
  return [
    warnings(doubts.map(forTheForm)),
    h(".card.whole", table ? [sampleTable("Preview", table), h(".card-foot", size)] : h("pre.output", text)),
    notes.length > 0 && notice("plain", "Notes on it", bullets(notes)),
  ];
}

const reworded = (error) => Object.assign(error, { message: forTheForm(error.message) });

/** `onStored` is given the artifact, unless the person thinks better of it. It may go to another page. */
export async function upload(thread, onStored) {
  const chooser = h("input.input", { type: "file", required: true, onchange: chosen });
  const name = h("input.input", { required: true, autocomplete: "off" });
  const sheet = h("select.input", { onchange: look });
  const sheetField = field("Sheet or table", sheet);
  const reading = readingFields();
  const shown = h(".stack.preview", { role: "region", "aria-label": "Preview" });
  let [suggested, looking, latest] = ["", new AbortController(), null];

  const query = () => ({ filename: chooser.files[0].name, sheet: sheet.value, ...reading.values() });

  /** A name that the person typed stays. */
  function suggestName() {
    const isOwn = name.value && name.value !== suggested;
    suggested = identifierFor(chooser.files[0].name, sheet.value);
    if (!isOwn) name.value = suggested;
  }

  function chosen() {
    fill(sheet);
    sheetField.hidden = true;
    reading.clear();
    reading.offer([]);
    looking.abort();
    fill(shown);
    if (chooser.files.length) look();
  }

  /** `latest` resolves to whether there is nothing in the preview that a person must see before the file is stored. */
  function look() {
    looking.abort();
    const { signal } = (looking = new AbortController());
    suggestName();
    // The last preview stays until the next has come, so that nothing moves under the pointer.
    shown.ariaBusy = "true";
    if (!shown.firstChild) fill(shown, skeleton());
    latest = api.post("/uploads/preview", chooser.files[0], query(), signal).then(
      (preview) => {
        const [hasSheets, picked] = [preview.sheets.length > 1, sheet.value];
        // An option can change which tables a file has. One that can't be read at all lists none.
        if (preview.sheets.length) fill(sheet, hasSheets && options(preview.sheets.map((each) => [each, each])));
        if (hasSheets && preview.sheets.includes(picked)) sheet.value = picked;
        if (picked && picked !== sheet.value) return look();
        shown.ariaBusy = null;
        sheetField.hidden = !sheet.length;
        suggestName();
        reading.offer(preview.options);
        reading.element.open ||= Boolean(preview.problem) || preview.warnings.length > 0;
        fill(shown, preview.problem ? failure({ message: forTheForm(preview.problem) }) : previewOf(preview));
        return !preview.problem && (!hasSheets || picked) && !preview.warnings.length;
      },
      (error) => {
        if (signal.aborted) return;
        shown.ariaBusy = null;
        fill(shown, failure(reworded(error)));
      },
    );
    return latest;
  }

  const mayReplace = ({ identifier, title, version }) =>
    confirm({
      title: `"${identifier}" is in use`,
      text: `It holds "${title}". This file would take its place as version ${version + 1}, for every later question and plan.`,
      confirm: "Replace it",
    });

  async function store(signal) {
    const wasShown = !shown.ariaBusy;
    if (!(await latest) && !wasShown) throw new Error("Look at the preview first.");
    const identifier = checkedName(
      name.value,
      NAME,
      'up to 128 letters, digits, "_", "-" and ".", as in "late_orders"',
    );
    const [taken] = await api.list("/artifacts", { identifier, thread }, signal);
    if (taken && !(await mayReplace(taken))) throw new Error(`"${identifier}" is in use. Choose another name.`);
    const [file] = chooser.files;
    const title = sheet.value ? `${file.name}: ${sheet.value}` : file.name;
    return api.put(path`/artifacts/${identifier}`, file, { ...query(), title, thread }, signal).catch((error) => {
      throw signal.aborted ? error : reworded(error);
    });
  }

  reading.element.addEventListener("change", look);
  chosen();
  const artifact = await dialog({
    title: "Upload a file",
    content: [
      field("File", chooser, "CSV, a workbook, JSON or Parquet becomes a table. Text and Markdown stay text."),
      h(".fields", sheetField, field("Name", name, "Questions and plans call it this.")),
      shown,
      reading.element,
    ],
    confirm: "Upload",
    isWide: true,
    action: store,
  });
  looking.abort();
  if (!artifact) return;
  await onStored(artifact);
  const size = artifact.row_count === null ? "" : `, with ${counted(artifact.row_count, "row")}`;
  toast("good", `Uploaded "${artifact.identifier}"${size}.`);
}

// Makes an artifact of a file.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { field, fold } from "./controls.js";
import { dialog } from "./dialog.js";
import { toast } from "./notices.js";

function identifierFor(filename) {
  const stem = filename
    .replace(/\.[^.]*$/, "")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "_")
    .replace(/^_|_$/g, "");
  return (/^\p{L}/u.test(stem) ? stem : `file_${stem}`).slice(0, 60);
}

const choice = (choices) =>
  h(
    "select.input",
    Object.entries({ "": "Tell from the file", ...choices }).map(([value, label]) => h("option", { value }, label)),
  );

/** Resolves to the artifact, or to undefined if the person thinks better of it. */
export async function upload(thread) {
  const name = h("input.input", { required: true, autocomplete: "off" });
  const onchange = () => (name.value = identifierFor(chooser.files[0]?.name ?? ""));
  const chooser = h("input.input", { type: "file", required: true, onchange });
  const sheet = h("input.input", { autocomplete: "off" });
  const dates = choice({ "day-first": "Day first: 31/01/2025", "month-first": "Month first: 01/31/2025" });
  const decimal = choice({ ".": "Point: 1,234.50", ",": "Comma: 1.234,50" });
  const how = fold(
    "How to read it",
    h(".stack", field("Sheet of a workbook", sheet), field("Dates", dates), field("Decimals", decimal)),
  );
  const artifact = await dialog({
    title: "Upload a file",
    content: [
      field("File", chooser, "CSV, Excel, JSON or Parquet becomes a table. Text and Markdown stay text."),
      field("Name", name, "Questions and plans call it this. A name that is in use gets a new version."),
      how,
    ],
    confirm: "Upload",
    async action() {
      const [file] = chooser.files;
      const reading = { sheet: sheet.value, dates: dates.value, decimal: decimal.value };
      const query = { filename: file.name, title: file.name, thread, ...reading };
      try {
        return await api.put(path`/artifacts/${name.value.trim()}`, file, query);
      } catch (error) {
        // The fix, such as naming a sheet, is usually among these fields.
        how.open = true;
        throw error;
      }
    },
  });
  if (artifact) {
    const size = artifact.row_count === null ? "" : `, with ${counted(artifact.row_count, "row")}`;
    toast(
      artifact.warnings.length ? "warn" : "good",
      [`Uploaded "${artifact.identifier}"${size}.`, ...artifact.warnings].join("\n"),
    );
  }
  return artifact;
}

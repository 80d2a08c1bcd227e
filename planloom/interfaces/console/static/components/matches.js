// The answers of a match. Each is an index, which means nothing to a person without its candidate.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { valueText } from "../lib/format.js";
import { button, field } from "./controls.js";
import { cell } from "./table.js";

const NO_MATCH = "none";

export const matched = (candidate, index) =>
  candidate === undefined
    ? h("span.nothing", "No match")
    : [index !== undefined && h("span.muted", `${index}:`), cell(candidate)];

/** The control for a row's answer, and a function that reads it. It offers the candidates that are most alike. */
export async function matchEditor(callId, row) {
  const { value, candidate } = row.correction ?? { ...row, value: row.answer };
  const choice = h("select.input", { required: true, size: 8 });
  const option = (each) => h("option", { value: each.index }, `${each.index}: ${valueText(each.candidate)}`);

  async function offer(like) {
    const { closest } = await api.get(path`/calls/${callId}/rows`, { offset: row.row, limit: 1, like: like || " " });
    const isOffered = value === null || closest.some((each) => each.index === value);
    const offered = isOffered ? closest : [...closest, { index: value, candidate }];
    fill(choice, h("option", { value: NO_MATCH }, "No match"), offered.map(option));
    choice.value = value ?? NO_MATCH;
  }

  const words = h("input.input", { type: "search", maxlength: 1000 });
  const find = button("Find", () => offer(words.value));
  words.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // It would save the correction.
    find.click();
  });
  await offer("");
  return [
    [field("Candidate", choice), field("Look for another", words), h(".row", find)],
    () => (choice.value === NO_MATCH ? null : Number(choice.value)),
  ];
}

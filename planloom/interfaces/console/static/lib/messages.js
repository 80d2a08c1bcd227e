// The engine's messages are written for a terminal or a program. Here their advice names what a page offers instead.

const REWORDINGS = [
  [
    /(:|\. To use it anywhere, keep it for the workspace:) planloom artifacts keep \S+ --thread \w+/g,
    '. Open the artifact and choose "Keep for the workspace".',
  ],
  [/ `planloom (corrections list|runs show|correct)[^`]*` [^.]*\./g, ""],
  [/Settle (that|its action) with `resolve`( first)?/g, "Say on its page whether the action happened"],
  [/ Find out, then settle it with `resolve`\./g, ""],
  [/(^|\. )run_[0-9a-f]{16} /g, "$1This run "],
  [/, and run_[0-9a-f]{16} /g, ", and another "],
  [/(^|\. )answer_[0-9a-f]{16} /g, "$1This question "],
];

export const forThePage = (message) => REWORDINGS.reduce((text, [said, shown]) => text.replace(said, shown), message);

/** The labels of the upload form's fields, by reading option. */
export const OPTION_LABELS = {
  header_row: "Header row",
  dates: "Dates",
  decimal: "Decimals",
  delimiter: "Separator",
  encoding: "Encoding",
  text: "Keep as text",
  tidy: "Tidy",
};

const OPTION = `"?\\?(${Object.keys(OPTION_LABELS).join("|")})=`;
const ONE_OPTION = `${OPTION}[^]*?`;
// As in: add ?dates=day-first or ?dates=month-first after the path
const AFTER_THE_PATH = new RegExp(`\\b([Aa])dd (${ONE_OPTION}) after the path`, "g");

/** A reader's message, whose advice about options is turned to the upload form's fields. */
export function forTheForm(message) {
  const fields = (options) => [
    ...new Set([...options.matchAll(new RegExp(OPTION, "g"))].map(([, name]) => `"${OPTION_LABELS[name]}"`)),
  ];
  return message
    .replace(/ Advice: To import a table, add #NAME after the path\./g, ' Choose among them under "Sheet or table".')
    .replaceAll(" Advice: ", " ")
    .replace(
      AFTER_THE_PATH,
      (_, initial, options) => `${initial === "A" ? "Set" : "set"} ${fields(options).join(" or ")}`,
    )
    .replace(new RegExp(`${OPTION}[\\w-]*`, "g"), (_, name) => `"${OPTION_LABELS[name]}"`)
    .replace(/give (its )?`encoding`/g, 'set "Encoding"');
}

/** A name goes into an address, where the server could not tell a "/" in it from a wrong route. */
export function checkedName(text, pattern, allowed) {
  if (!pattern.test(text.trim())) throw new Error(`A name can have ${allowed}.`);
  return text.trim();
}

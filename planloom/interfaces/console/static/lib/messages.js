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

const NAMES = Object.keys(OPTION_LABELS).join("|");
const FIELD = `"(?:${Object.values(OPTION_LABELS).join("|")})"`;

// A value is repeated only where it is to be typed. The others are among a field's own choices.
const setting = (name, value = "") =>
  `"${OPTION_LABELS[name]}"${["header_row", "encoding"].includes(name) && /[a-z\d]/.test(value) ? ` to ${value}` : ""}`;

/** A reader's message, with advice such as "add ?header_row=3 after the path" turned to the upload form's fields. */
export const forTheForm = (message) =>
  message
    .replace(/add #NAME after the path/g, 'choose it under "Sheet or table"')
    .replace(/\?text=.*?(?= after the path| to confirm| to keep)/g, setting("text"))
    .replace(new RegExp(`"\\?(${NAMES})=[^"]*"`, "g"), (_, name) => setting(name))
    .replace(new RegExp(`\\?(${NAMES})=([\\w-]*)`, "g"), (_, name, value) => setting(name, value))
    .replace(new RegExp(`(${FIELD}) or \\1`, "g"), "$1")
    .replace(new RegExp(`\\b(add|Add) (?=${FIELD})`, "g"), (_, verb) => (verb === "Add" ? "Set " : "set "))
    .replace(/give (its )?`encoding`/g, `set ${setting("encoding")}`)
    .replace(/, as "sheet=[^"]*"/g, ', under "Sheet or table"')
    .replace(/ Advice:| after the path/g, "");

/** A name goes into an address, where the server could not tell a "/" in it from a wrong route. */
export function checkedName(text, pattern, allowed) {
  if (!pattern.test(text.trim())) throw new Error(`A name can have ${allowed}.`);
  return text.trim();
}

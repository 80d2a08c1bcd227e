// An answer's assumptions, as switches that amend it, and what an amendment changed.

import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h, newId } from "../lib/dom.js";
import { choiceText, valueText, words } from "../lib/format.js";
import { watchHere } from "../lib/jobs.js";
import { button } from "./controls.js";
import { bullets, card } from "./layout.js";
import { notice, toast } from "./notices.js";

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** A note that kept another choice of the same assumption is replaced, or the two would contradict each other. */
async function keepAsNote({ note }) {
  const opening = note.slice(0, note.lastIndexOf(" to be "));
  const earlier = (await api.list("/notes", { limit: 200 })).filter(({ text }) => text.startsWith(`${opening} to be `));
  const kept = await api.post("/notes", { text: note });
  for (const { id } of earlier) if (id !== kept.id) await api.delete(path`/notes/${id}`);
  toast("good", "It is kept under Notes. Later questions start from this choice.");
}

function assumptionSwitch(answer, assumption) {
  const { name, description, value, choices } = assumption;
  const label = h("div", { id: newId() }, description ? valueText(description) : words(name));
  const option = (choice) => {
    const amend = async () =>
      watchHere(await api.post(path`/answers/${answer.id}/amend`, { params: { [name]: choice } }));
    const isChosen = isSame(choice, value);
    return button(choiceText(choice), amend, {
      "aria-pressed": isChosen,
      "aria-disabled": isChosen,
      "data-focus": `${name} ${valueText(choice)}`,
    });
  };
  return h(
    ".switch",
    { role: "group", "aria-labelledby": label.id },
    label,
    h(
      ".row",
      choices.map(option),
      button("Keep as a note", () => keepAsNote(assumption), { kind: "quiet", symbol: "notes" }),
    ),
  );
}

export const assumptionsCard = (answer) =>
  answer.assumptions.length > 0 &&
  card(
    "Assumptions",
    answer.assumptions.map((each) => assumptionSwitch(answer, each)),
  );

/** For an answer or a run. `runs` are the amended run and its own, where there are both to compare. */
export function changesNotice({ amends, changes }, runs) {
  const link = runs && h("a", { href: to.diff(...runs) }, "See what changed since the earlier run");
  return (
    amends &&
    (changes.length > 0 || link) &&
    notice("info", "What changed", changes.length > 0 && bullets(changes), link)
  );
}

export const amendedNotice = () => notice("plain", null, "This was amended. A later turn takes its place.");

// What people have taught: notes, which the planner is given, and corrections, which take a model's place.

import { button, field, form, submit, tabs } from "../components/controls.js";
import { correctionsList } from "../components/corrections.js";
import { confirmDeletion, dialog } from "../components/dialog.js";
import { PAGE_SIZE, card, listing, moreLinks, page } from "../components/layout.js";
import { cutNote, empty } from "../components/notices.js";
import { unlessStale } from "../components/stale.js";
import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { announce, h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { go, refresh } from "../lib/router.js";
import { drafts } from "../lib/session.js";

function changes(note) {
  const route = path`/notes/${note.id}`;
  const edit = async () => {
    const text = h("textarea.input", { required: true, rows: 3, value: note.text });
    const action = () => api.put(route, { text: text.value });
    if (await dialog({ title: "Edit the note", content: field("Note", text), confirm: "Save", action }))
      await refresh();
  };
  const remove = async () => {
    const consequence = "Later questions no longer follow it. Plans that were written under it stay as they are.";
    if (await confirmDeletion("this note", consequence, () => unlessStale(() => api.delete(route)))) await refresh();
  };
  const tool = (label, action, symbol) => button(label, action, { kind: "quiet", symbol, bare: true });
  // Saving the start of a very long note would lose the rest.
  return [!note.cut.length && tool("Edit the note", edit, "edit"), tool("Delete the note", remove, "trash")];
}

const COLUMNS = {
  Note: [(note) => [h(".lines", note.text), cutNote(note, "text")], "main most"],
  Added: [(note) => when(note.created), "optional"],
  Change: [changes],
};

function newNote() {
  const text = h("textarea.input", {
    required: true,
    rows: 2,
    placeholder: "Revenue leaves out refunded orders.",
    "data-focus": "note",
    value: drafts.get("note") ?? "",
    oninput: () => drafts.set("note", text.value),
  });
  const add = async () => {
    await api.post("/notes", { text: text.value });
    drafts.drop("note");
    await go("#/notes");
    announce("The note is added.");
  };
  return form(".card.card-body.stack.tight", add, field("A new note", text), h(".row.end", submit("Add the note")));
}

async function notesList(query, signal) {
  const found = await api.get("/notes", { offset: query.offset, limit: PAGE_SIZE }, signal);
  const none = empty(
    "notes",
    "No notes yet",
    "Write a definition or a rule once, and every later question follows it.",
  );
  return [
    newNote(),
    h(".card.answers", found.items.length ? listing(COLUMNS, found.items) : none),
    moreLinks("#/notes", query, found),
    found.shared &&
      card("For the whole workspace", [
        h("p.card-body.lines", found.shared),
        h(".card-foot", "Whoever runs the server keeps these in its settings."),
      ]),
  ];
}

export async function notesPage({ query, signal }) {
  const isCorrections = query.view === "corrections";
  return page(
    { title: "Notes", about: "The rules and the right answers that you have taught" },
    tabs("What was taught", [
      ["Rules", "#/notes", !isCorrections],
      ["Corrections", "#/notes?view=corrections", isCorrections],
    ]),
    await (isCorrections ? correctionsList : notesList)(query, signal),
  );
}

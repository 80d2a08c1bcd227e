// The box in which a question is typed.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { listed } from "../lib/format.js";
import { drafts } from "../lib/session.js";
import { button, checkbox, form, submit } from "./controls.js";
import { upload } from "./upload.js";

const draftName = (thread) => `question ${thread ?? ""}`;

const OPENING = /^In the (?:table|text|chart|artifact)s? ("[^"]+"(?:(?:, | and )"[^"]+")*): /;

/** Starts the next question with the artifact's name, beside any named so far, which is how the planner finds it. */
export function mention(artifact, thread) {
  const draft = drafts.get(draftName(thread)) ?? {};
  const [opening = "", named = ""] = OPENING.exec(draft.question ?? "") ?? [];
  const names = [...new Set([...(named.match(/"[^"]+"/g) ?? []), `"${artifact.identifier}"`])];
  const kind = !opening || opening.startsWith(`In the ${artifact.kind}`) ? artifact.kind : "artifact";
  const question = `In the ${kind}${names.length > 1 ? "s" : ""} ${listed(names)}: ${(draft.question ?? "").slice(opening.length)}`;
  drafts.set(draftName(thread), { ...draft, question });
  return question;
}

/** `onAsked` is given the job. While `waiting`, a question can be typed and not sent. */
export function composer({ thread, label, waiting = false, mayAsk = () => true, onAsked }) {
  const draft = drafts.get(draftName(thread)) ?? {};
  const remember = () => drafts.set(draftName(thread), { question: input.value, review: review.checked });
  const input = h("textarea", {
    "aria-label": label,
    "data-focus": "question",
    placeholder: label,
    rows: 1,
    required: true,
    value: draft.question ?? "",
    oninput: remember,
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      element.requestSubmit();
    },
  });
  const [reviewLabel, review] = checkbox("Review the plan first", {
    checked: draft.review,
    "data-focus": "review",
    onchange: remember,
  });
  const attach = () =>
    upload(thread, (artifact) => {
      // The page may have been drawn again meanwhile, with another box.
      const shown = document.querySelector(".composer textarea");
      shown.value = mention(artifact, thread);
      shown.focus();
    });
  const ask = async () => {
    if (!(await mayAsk())) return;
    const job = await api.post("/ask", { question: input.value.trim(), thread, review: review.checked });
    input.value = "";
    remember();
    await onAsked(job);
  };
  const options = h(
    ".row",
    button("Upload a file", attach, { kind: "quiet", symbol: "upload", bare: Boolean(thread) }),
    reviewLabel,
  );
  const element = form(
    ".card.composer",
    ask,
    input,
    h(".row.spread", options, submit("Ask", { symbol: "send", "aria-disabled": waiting })),
  );
  return element;
}

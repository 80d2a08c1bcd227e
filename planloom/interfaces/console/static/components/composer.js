// The box in which a question is typed.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { drafts } from "../lib/session.js";
import { button, checkbox, form, submit } from "./controls.js";
import { upload } from "./upload.js";

const draftName = (thread) => `question ${thread ?? ""}`;

/** Starts the next question with the artifact's name, which is how the planner finds it. */
export function mention(artifact, thread) {
  const draft = drafts.get(draftName(thread)) ?? {};
  const opening = `In the ${artifact.kind} "${artifact.identifier}": `;
  const question = draft.question?.includes(opening) ? draft.question : opening + (draft.question ?? "");
  drafts.set(draftName(thread), { ...draft, question });
  return question;
}

/** `onAsked` is given the job. While `waiting`, a question can be typed and not sent. */
export function composer({ thread, label, waiting = false, onAsked }) {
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
  const attach = async () => {
    const artifact = await upload(thread);
    if (!artifact) return;
    input.value = mention(artifact, thread);
    input.focus();
  };
  const ask = async () => {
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

// A modal form, as a native dialog: the browser traps the focus, closes on Escape, and gives the focus back.

import { h, newId } from "../lib/dom.js";
import { button, form, submit } from "./controls.js";

/**
 * Resolves when it has closed: to what `action` gave, or to undefined if it was dismissed. Dismissing it aborts
 * the signal that `action` is given.
 */
export function dialog({ title, content, confirm, kind = "primary", isWide = false, action = () => true }) {
  const heading = h("h2", { id: newId() }, title);
  let result;
  const act = async () => {
    result = (await action(left.signal)) ?? true;
    element.close();
  };
  const choices = h(
    ".row.end",
    button("Cancel", () => element.close()),
    submit(confirm, { kind }),
  );
  const element = h(
    "dialog.card",
    { "aria-labelledby": heading.id, class: isWide ? "wide" : "" },
    form(".stack", act, heading, content, choices),
  );
  const left = new AbortController();
  addEventListener("planloom:moved", () => element.close(), left);
  addEventListener("planloom:signed-out", () => element.close(), left);
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      left.abort();
      element.remove();
      resolve(result);
    });
  });
}

export const confirm = ({ text, ...options }) => dialog({ content: h("p.muted", text), kind: "danger", ...options });

export const confirmDeletion = (what, text, action) =>
  confirm({ title: `Delete ${what}?`, text, confirm: "Delete", action });

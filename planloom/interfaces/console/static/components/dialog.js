// A modal form, as a native dialog: the browser traps the focus, closes on Escape, and gives the focus back.

import { h, newId } from "../lib/dom.js";
import { button, form, submit } from "./controls.js";

/**
 * Resolves when it has closed: to what `action` gave, or to undefined if it was dismissed. Dismissing it aborts
 * the signal that `action` is given.
 */
export function dialog({ title, content, confirm, kind = "primary", isWide = false, action = () => true }) {
  const heading = h("h2", { id: newId() }, title);
  const left = new AbortController();
  return new Promise((resolve) => {
    // The `close` event comes a frame late, and until then a closed dialog's content would still be in the page.
    const close = (result) => {
      element.close();
      element.remove();
      left.abort();
      resolve(result);
    };
    const dismiss = () => close();
    // A file chooser's own `cancel` bubbles up to here too.
    const oncancel = (event) => event.target === element && dismiss();
    const act = async () => close((await action(left.signal)) ?? true);
    const choices = h(".row.end", button("Cancel", dismiss), submit(confirm, { kind }));
    const element = h(
      "dialog.card",
      { "aria-labelledby": heading.id, class: isWide ? "wide" : "", oncancel, onclose: dismiss },
      form(".stack", act, heading, content, choices),
    );
    addEventListener("planloom:moved", dismiss, left);
    addEventListener("planloom:signed-out", dismiss, left);
    document.body.append(element);
    element.showModal();
  });
}

export const confirm = ({ text, ...options }) => dialog({ content: h("p.muted", text), kind: "danger", ...options });

export const confirmDeletion = (what, text, action) =>
  confirm({ title: `Delete ${what}?`, text, confirm: "Delete", action });

// Buttons, fields, forms and menus. Each shows its own waiting and its own failure.

import { fill, h, newId } from "../lib/dom.js";
import { icon } from "./icons.js";
import { failure, toast } from "./notices.js";

// Not `disabled`, which would drop the keyboard's focus.
const isInert = (element) => element.ariaDisabled === "true" || element.ariaBusy === "true";

async function whileBusy(element, work, onError) {
  if (isInert(element)) return;
  element.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    // The sign-in page says that a session has ended.
    if (error.name !== "AbortError" && (error.status !== 401 || element.isConnected)) onError(error);
  } finally {
    element.ariaBusy = null;
  }
}

/** `action` is a function, or an address for a link. A `bare` button shows only its icon. */
export function button(label, action, { kind = "", symbol, bare = false, ...attributes } = {}) {
  const named = bare ? { "aria-label": label, title: label } : {};
  const shared = { class: kind, "data-focus": label, ...named, ...attributes };
  const content = [symbol && icon(symbol), !bare && label];
  if (typeof action === "string") return h("a.button", { href: action, ...shared }, content);
  const onclick = () => action && whileBusy(element, action, (error) => toast("bad", error.message));
  const element = h("button.button", { type: "button", onclick, ...shared }, content);
  return element;
}

export const submit = (label, options) => button(label, null, { kind: "primary", type: "submit", ...options });

/** A form whose last child holds its `submit` button. A failure of `action` is shown above that. */
export function form(selector, action, ...children) {
  const errors = h(".stack");
  const onsubmit = (event) => {
    event.preventDefault();
    fill(errors);
    whileBusy(element.querySelector("[type=submit]"), action, (error) =>
      fill(errors, failure(error)).scrollIntoView({ block: "nearest" }),
    );
  };
  const element = h(`form${selector}`, { onsubmit }, children.slice(0, -1), errors, children.at(-1));
  return element;
}

export function field(label, input, hint) {
  input.id = newId();
  const help = hint && h(".muted.small", { id: newId() }, hint);
  if (help) input.setAttribute("aria-describedby", help.id);
  return h(".field", h("label", { for: input.id }, label), input, help);
}

export function checkbox(label, attributes) {
  const input = h("input", { type: "checkbox", ...attributes });
  return [h("label.check", input, label), input];
}

/** `items` are `[label, action]`. */
export function menu(label, items, { kind = "", symbol, bare = false } = {}) {
  const named = bare ? { "aria-label": label, title: label } : {};
  const opener = h("summary.button", { class: kind, "data-focus": label, ...named }, icon(symbol), !bare && label);
  const close = () => {
    element.open = false;
    opener.focus();
  };
  const choose = (action) => () => {
    close();
    whileBusy(opener, action, (error) => toast("bad", error.message));
  };
  const choices = items
    .filter(Boolean)
    .map(([text, action]) => button(text, typeof action === "string" ? action : choose(action), { kind: "quiet" }));
  const element = h(
    "details.menu",
    {
      onkeydown: (event) => event.key === "Escape" && close(),
      onfocusout: (event) => element.contains(event.relatedTarget) || (element.open = false),
    },
    opener,
    // Safari doesn't focus a button that is clicked, so the list takes the focus instead of losing it.
    h(".menu-items.card", { tabindex: -1 }, choices),
  );
  return element;
}

/** `choices` are `[label, address, isCurrent]`. */
export function tabs(label, choices) {
  const tab = ([text, href, isCurrent]) =>
    h("a", { href, "aria-current": isCurrent ? "page" : null, "data-focus": href }, text);
  return h("nav.tabs", { "aria-label": label }, choices.map(tab));
}

export const fold = (label, content, open = false) =>
  h("details.fold", { open }, h("summary", icon("next", "chevron"), label), content);

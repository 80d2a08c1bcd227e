// Builds the DOM. A string always becomes a text node, so nothing from data, a model or a user is ever markup.

/** `h("a.button.small", {href, onclick}, "text", node, [more])`. Children that are null, false or "" are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  for (const name of classes) element.classList.add(name);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  fill(element, rest);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "value") element.value = value;
    else if (name === "class") value && element.classList.add(...value.split(" "));
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** Replaces an element's children. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) fragment.append(child);
  element.replaceChildren(fragment);
  return element;
}

let lastId = 0;
export const newId = () => `id-${++lastId}`;

/** Focuses an element even if it is no tab stop, such as a heading. */
export function focusOn(element, options) {
  if (!element) return;
  if (element.tabIndex < 0) element.tabIndex = -1;
  element.focus(options);
}

/**
 * Runs `change`. If that removes the focused element, the focus goes to its successor (the element with the same
 * `data-focus`), or else to the last `data-landing` or the first heading in `scope`.
 */
export function keepingFocus(scope, change) {
  const focused = document.activeElement;
  const inside = scope.contains(focused);
  change();
  if (!inside || document.activeElement === focused) return;
  const key = focused.dataset.focus;
  const successor = focused.isConnected ? focused : key && scope.querySelector(`[data-focus="${CSS.escape(key)}"]`);
  const landing = [...scope.querySelectorAll("[data-landing]")].at(-1) ?? scope.querySelector("h1, h2, h3");
  focusOn(successor || landing || scope, { preventScroll: true });
}

/** Says something to a screen reader. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

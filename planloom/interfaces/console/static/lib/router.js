// Hash routes. A page is an async function of `{params, query, signal}` that gives its content; `signal` aborts
// when the person leaves it or it is drawn again. To reuse parts of what is on the screen, a page gives a function,
// which is called as the content is replaced. Going to another page emits the window event `planloom:moved`.

import { fill, focusOn, keepingFocus } from "./dom.js";

const PATIENCE_MS = 150;
let site = null;
let shownPlace = null;
let shownPath = null;
let isFresh = true;
let drawing = null;
let visit = new AbortController();

/** `routes` maps patterns such as "/runs/:id" to pages. `loading`, `failed` and `missing` stand in for a page. */
export function startRouter(settings) {
  site = settings;
  isFresh = true;
  addEventListener("hashchange", arrive);
  return arrive();
}

export function stopRouter() {
  removeEventListener("hashchange", arrive);
  visit.abort();
  site = null;
}

/** Resolves when the page has been drawn. */
export function go(address, { replace = false } = {}) {
  history[replace || address === location.hash ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
  return drawing;
}

/** Draws the current page again, keeping the scroll position and the focus. */
export const refresh = () => show();

const here = () => new URL(location.hash.replace(/^#[/\\]*/, "/"), location.origin);

/** A change of query alone, such as a tab or a job, is the same page: the focus stays. */
function arrive() {
  const { pathname, searchParams } = here();
  const place = `${pathname} ${searchParams.get("offset")}`;
  isFresh ||= place !== shownPlace;
  if (pathname !== shownPath) dispatchEvent(new Event("planloom:moved"));
  [shownPlace, shownPath] = [place, pathname];
  return (drawing = show());
}

function match(pathname) {
  const given = pathname.split("/");
  for (const [pattern, page] of Object.entries(site.routes)) {
    const parts = pattern.split("/");
    if (parts.length !== given.length || parts.some((part, i) => part[0] !== ":" && part !== given[i])) continue;
    const named = parts.flatMap((part, i) => (part[0] === ":" ? [[part.slice(1), decodeURIComponent(given[i])]] : []));
    return [page, Object.fromEntries(named)];
  }
  return [site.missing, {}];
}

async function show() {
  if (!site || location.hash.startsWith("#key=")) return;
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { outlet, loading, failed, onShown } = site;
  const { pathname, searchParams } = here();
  const waiting = isFresh && setTimeout(() => signal.aborted || fill(outlet, loading()), PATIENCE_MS);
  let content;
  try {
    const [page, params] = match(pathname);
    content = await page({ params, query: Object.fromEntries(searchParams), signal });
  } catch (error) {
    content = signal.aborted || failed(error, signal);
  }
  clearTimeout(waiting);
  // A page that only leads on to another has no content.
  if (signal.aborted || !content) return;
  const draw = () => fill(outlet, typeof content === "function" ? content() : content);
  const landing = () => [...outlet.querySelectorAll("[data-landing]")].at(-1);
  // A landing's value is its turn's place in a thread, from 0.
  const turnNumber = () => Number(landing()?.dataset.landing ?? 0);
  const [top, turnBefore] = isFresh ? [0, 0] : [scrollY, turnNumber()];
  if (isFresh) {
    isFresh = false;
    draw();
    focusOn(landing() ?? outlet.querySelector("h1"), { preventScroll: true });
  } else keepingFocus(outlet, draw);
  scrollTo(0, top);
  if (turnNumber() > turnBefore) landing().closest("article").scrollIntoView();
  document.title = [outlet.querySelector("h1")?.textContent, "Planloom"].filter(Boolean).join(" · ");
  onShown(pathname);
}

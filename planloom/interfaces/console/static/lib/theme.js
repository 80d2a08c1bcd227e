// Light or dark: the system's choice until the person makes one.

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
const systemTheme = () => (system.matches ? "dark" : "light");
const changed = () => dispatchEvent(new Event("planloom:theme"));

export const theme = () => root.dataset.theme ?? systemTheme();

/** Toggling back to the system's theme follows the system again. */
export function toggleTheme() {
  const next = theme() === "dark" ? "light" : "dark";
  if (next === systemTheme()) {
    delete root.dataset.theme;
    localStorage.removeItem("planloom.theme");
  } else {
    root.dataset.theme = next;
    localStorage.setItem("planloom.theme", next);
  }
  changed();
}

system.addEventListener("change", changed);

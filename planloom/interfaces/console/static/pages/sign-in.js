// Exchanges a pasted key, or a whole sign-in link, for a session.

import { field, form, submit } from "../components/controls.js";
import { notice } from "../components/notices.js";
import { brand } from "../components/shell.js";
import { h } from "../lib/dom.js";

export function signInPage(reason, enter) {
  const key = h("input.input", { type: "password", required: true, autocomplete: "off" });
  const hint = [h("code", "planloom serve"), " prints a sign-in link as it starts. Open it, or paste it here."];
  return h(
    "main.gate",
    form(
      ".card.stack",
      () => enter(key.value.split("#key=").at(-1)),
      h(".brand", brand()),
      h("h1", "Sign in"),
      reason && h("div", { role: "alert" }, notice("warn", null, reason)),
      field("Key", key, hint),
      submit("Sign in"),
    ),
  );
}

// What the plan under review would spend on the model.

import { path } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { spending } from "../lib/format.js";

// A page is drawn again at each change, and a rehearsal runs the plan's queries. So the last one is kept.
let last = {};

export function priceOf(answer) {
  const name = `${answer.id} ${answer.runs.length} ${answer.plan.source}`;
  if (last.name !== name) last = { name, reply: api.post(path`/answers/${answer.id}/estimate`) };
  const line = h("p", { hidden: true });
  const show = (text) => {
    line.hidden = false;
    fill(line, text);
  };
  last.reply.then(
    ({ estimate }) => {
      if (!estimate) return;
      const price = `${estimate.lower_bound ? "At least" : "Estimated"}: ${spending(estimate).join(", ")}.`;
      show([price, ...estimate.reasons].join(" "));
    },
    (error) => {
      last = {};
      show(`Its cost could not be estimated. ${error.message}`);
    },
  );
  return line;
}

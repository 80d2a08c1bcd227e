// A person's edit of a plan that has not been run or saved yet, and whether its code still follows its words.

import { outline } from "./outline.js";
import { drafts } from "./session.js";

/**
 * `subject` says what is edited, as in "run run_1f" or "review answer_2e". An edit holds only for the `base` that it
 * began from: one question may have several plans reviewed in turn, and a saved plan's name may be used again.
 */
export function editOf(subject, base) {
  const name = `plan ${subject}`;
  const stored = drafts.get(name);
  // `agreed` is the last source whose code was known to follow its words.
  const draft = stored?.base === base ? stored : { base, source: base, agreed: base };
  return { draft, keep: (change) => drafts.set(name, Object.assign(draft, change)), drop: () => drafts.drop(name) };
}

const codeOf = ({ setup, steps }) => [setup, ...steps].flatMap(({ code }) => code || []).join("\n");

/**
 * The parts of `plan` whose words have changed since `agreed` while their code has not, as in ["step 2"]. A step is
 * known by its code, so that adding, removing or editing another step doesn't hide it.
 */
export function wordsAhead(plan, agreed) {
  const [now, before] = [outline(plan), outline(agreed)];
  const steps = now.steps.flatMap(({ title, code }, i) => {
    const twins = before.steps.filter((step) => step.code === code);
    const isAhead = twins.length ? !twins.some((step) => step.title === title) : !code;
    return isAhead ? [`step ${i + 1}`] : [];
  });
  const isGoalAhead = plan.goal && plan.goal !== agreed.goal && codeOf(now) === codeOf(before);
  return isGoalAhead ? ["the goal", ...steps] : steps;
}

// A plan's source as parts that a person can edit, and back. What is not edited comes back unchanged.
// The server has parsed the plan: this only cuts the source at its `step_lines`, and around the docstring.

const DOCSTRING = /^(?<lead>(?:[ \t]*(?:#.*)?\n)*)(?<text>[rRuU]?("""|'''|"|')(?:\\[^]|[^\\])*?\3)/;

/** `{goal, setup, steps}`, where `setup` and each step have `code` and the `line` at which it starts. */
export function outline(plan) {
  const lines = plan.source.split(/\r\n?|\n/);
  const starts = [...plan.step_lines.map((line) => line - 1), lines.length];
  const between = (from, to) => lines.slice(from, to).join("\n") + (to > from && to < lines.length ? "\n" : "");
  const head = between(0, starts[0]);
  const { lead = "", text = "" } = (plan.goal && DOCSTRING.exec(head)?.groups) || {};
  const goal = text ? plan.goal : "";
  const parts = {
    lead,
    goal,
    written: { goal, text },
    setup: padded(head.slice(lead.length + text.length)),
    steps: plan.steps.map((title, i) => ({
      title,
      written: { title, text: lines[starts[i]] },
      ...padded(between(starts[i] + 1, starts[i + 1])),
    })),
  };
  sourceOf(parts);
  return parts;
}

export const newStep = () => ({ title: "", written: {}, before: "", code: "", after: "\n\n" });

/** Also brings each part's `line` up to date. */
export function sourceOf(parts) {
  let source = parts.lead + (parts.goal === parts.written.goal ? parts.written.text : docstring(parts.goal));
  const endLine = () => (source += source && !source.endsWith("\n") ? "\n" : "");
  const add = (part) => {
    source += part.before;
    if (part.code && !/^\s*[#;]/.test(part.code)) endLine();
    part.line = source.split("\n").length;
    source += part.code + part.after;
  };
  add(parts.setup);
  for (const step of parts.steps) {
    endLine();
    step.marker = source.split("\n").length;
    source += `${step.title === step.written.title ? step.written.text : `# %% ${step.title}`.trimEnd()}\n`;
    add(step);
  }
  return source;
}

/** The blank lines around code are kept apart from it. */
function padded(text) {
  const before = text.trim() ? /^(?:[ \t]*\n)*/.exec(text)[0] : "";
  const code = text.slice(before.length).trimEnd();
  return { before, code, after: text.slice(before.length + code.length) };
}

function docstring(goal) {
  const text = goal.trim().replace(/\\|"(?="|$)/g, "\\$&");
  return text && `"""${text}${text.includes("\n") ? "\n" : ""}"""`;
}

// Someone else's thread, which can only be read. Its artifacts are reached through its answers and runs.

import { turn } from "../components/answer.js";
import { artifactCard } from "../components/artifact.js";
import { menu } from "../components/controls.js";
import { effectsCard } from "../components/effects.js";
import { meta, moreLinks, page, split } from "../components/layout.js";
import { cutNote, deferred, notice, statusBadge, warnings } from "../components/notices.js";
import { planCard } from "../components/plan.js";
import { ownerName, reportItems } from "../components/share.js";
import { path, to } from "../lib/address.js";
import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";

const cardsOf = (artifacts, through) =>
  new Map(Object.entries(artifacts).map(([name, each]) => [name, () => artifactCard({ ...each, through })]));

function answerView(answer) {
  const cards = cardsOf(answer.artifacts, { answer: answer.id });
  const cited = new Set();
  const embed = (name) => {
    cited.add(name);
    return cards.get(name)?.() ?? h("span.nothing", `(there is no artifact "${name}")`);
  };
  const others = h(".stack");
  const drawOthers = () => fill(others, [...cards].map(([name, card]) => !cited.has(name) && card()));
  const text = markdown(answer.text, embed, drawOthers);
  drawOthers();
  return split(
    [warnings(answer.warnings), text, cutNote(answer, "text"), others],
    answer.plan && planCard(answer.plan).element,
  );
}

async function runView(id) {
  const run = await api.get(path`/runs/${id}`);
  const cards = [...cardsOf(run.artifacts, { run: id }).values()].map((card) => card());
  const output = run.output && h(".card", h(".card-body.scroll", h("p.lines", run.output), cutNote(run, "output")));
  return split(
    [warnings(run.warnings), run.error && notice("bad", null, run.error.message), cards, output],
    planCard(run.plan).element,
  );
}

function turnView(each) {
  const work = each.answer ?? each.run;
  if (!work || work.status === "running") return turn(each, meta("It is being worked on."));
  const items = reportItems(each.answer ? "answer" : "run", work.id);
  const content = [
    !["answered", "succeeded"].includes(work.status) && meta(statusBadge(work.status)),
    each.answer ? answerView(each.answer) : deferred(() => runView(work.id)),
    each.runs.map((run) => effectsCard(run, run.effects)),
  ];
  return turn(each, content, menu("Report", items, { kind: "quiet", symbol: "download" }));
}

export function sharedThreadPage(thread, turns, query, size) {
  const owner = ownerName(thread.shared_by);
  const about = `Read-only. It shows the rows that ${owner} can see.`;
  return page(
    { title: `Shared by ${owner}`, crumb: ["Threads", "#/threads"], about },
    moreLinks(to.thread(thread.id), query, thread, { size, labels: ["Later questions", "Earlier questions"] }),
    h(".turns", turns.map(turnView)),
  );
}

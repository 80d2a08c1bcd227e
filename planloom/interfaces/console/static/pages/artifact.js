// One version of an artifact, with its other versions and where it came from.

import { contentOf, downloads, rowsOf, versionBadge } from "../components/artifact.js";
import { mention } from "../components/composer.js";
import { button, menu } from "../components/controls.js";
import { confirmDeletion } from "../components/dialog.js";
import { card, links, page, split } from "../components/layout.js";
import { lineage } from "../components/lineage.js";
import { deferred, toast } from "../components/notices.js";
import { path, selector, to, withQuery } from "../lib/address.js";
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, when } from "../lib/format.js";
import { go } from "../lib/router.js";
import { server } from "../lib/session.js";

const ROWS = 25;

const route = (artifact, part = "") => path`/artifacts/${artifact.identifier}` + part;

function actions(artifact) {
  const { identifier, thread, version } = artifact;
  const ask = () => {
    mention(artifact, thread);
    go(thread ? to.thread(thread) : "#/");
  };
  const keep = async () => {
    const kept = await api.post(route(artifact, "/keep"), undefined, selector(artifact));
    await go(to.artifact(kept));
    toast("good", `Every plan can now read "${identifier}".`);
  };
  const remove = async () => {
    const gone = await confirmDeletion(`"${identifier}"`, "Every version of it goes.", () =>
      api.delete(route(artifact), { thread }),
    );
    if (gone) go(withQuery("#/artifacts", { thread }));
  };
  const more = [(thread || !version) && ["Keep for the workspace", keep], version && ["Delete the artifact", remove]];
  return [
    server.model && version && button("Ask about it", ask, { symbol: "ask" }),
    menu("Artifact options", more, { symbol: "more", bare: true }),
  ];
}

async function versions(artifact) {
  const all = await api.list(route(artifact, "/versions"), selector(artifact));
  const link = (each) => [
    h(
      "a",
      { href: to.artifact(each), "aria-current": each.version === artifact.version ? "page" : null },
      `Version ${each.version}`,
    ),
    h("span", each.row_count !== null && `${counted(each.row_count, "row")} · `, when(each.created)),
  ];
  return all.length ? links(all.map(link)) : h("p.card-body.muted", "Its run has not succeeded, so it has no version.");
}

export async function artifactPage({ params, query: { version, thread, run }, signal }) {
  const artifact = await api.get(route(params), { version, thread, run }, signal);
  const isFull = !server.saved_plans_only;
  const about = [
    versionBadge(artifact),
    h("code", artifact.identifier),
    when(artifact.created),
    artifact.run_id && h("a", { href: to.run(artifact.run_id) }, "Open its run"),
    artifact.thread && h("a", { href: to.thread(artifact.thread) }, "Open its thread"),
  ];
  const origin = async () => lineage(await api.get(route(artifact, "/lineage"), selector(artifact)));
  return page(
    {
      title: artifact.title || artifact.identifier,
      crumb: isFull && ["Artifacts", withQuery("#/artifacts", { thread: artifact.thread })],
      about,
      actions: [downloads(artifact), isFull && actions(artifact)],
    },
    split(
      [
        h(".card.whole", contentOf(artifact, ROWS)),
        artifact.kind === "chart" &&
          card(
            "Its data",
            deferred(() => rowsOf(artifact, 10)),
          ),
      ],
      isFull && [
        card(
          "Versions",
          deferred(() => versions(artifact)),
        ),
        card("Lineage", deferred(origin)),
      ],
    ),
  );
}

// Addresses of the API and of the console's own pages. Whatever is put into one is encoded.

import { server } from "./session.js";

/** A template tag: path`/runs/${id}`. */
export const path = (texts, ...values) => String.raw({ raw: texts }, ...values.map(encodeURIComponent));

export function withQuery(address, query = {}) {
  const given = Object.entries(query).filter(([, value]) => ![undefined, null, "", false].includes(value));
  const pairs = given.flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return pairs.length ? `${address}?${new URLSearchParams(pairs)}` : address;
}

/**
 * Says which version of an artifact is meant. One that its run never made current has no version, and a key that
 * is limited to saved plans reads artifacts only through its runs. One in a
 * shared thread is read `through` its answer or run.
 */
export const selector = ({ version, thread, run_id, through }) =>
  through ?? (version && !server.saved_plans_only ? { version, thread } : { run: run_id });

export const to = {
  job: (id, query) => withQuery(path`#/jobs/${id}`, query),
  thread: (id, query) => withQuery(path`#/threads/${id}`, query),
  run: (id, query) => withQuery(path`#/runs/${id}`, query),
  call: (run, id, query) => withQuery(path`#/runs/${run}/calls/${id}`, query),
  diff: (a, b) => path`#/runs/${a}/diff/${b}`,
  plan: (name, query) => withQuery(path`#/plans/${name}`, query),
  schedule: (id) => path`#/schedules/${id}`,
  artifact: (artifact) => withQuery(path`#/artifacts/${artifact.identifier}`, selector(artifact)),
  editor: (query) => withQuery("#/editor", query),
};

// What this tab knows: who is signed in, and what they have typed and not yet sent.

/** The server's `/v1/status`, set at sign-in. */
export const server = {};

const key = (name) => `planloom.draft.${JSON.stringify([server.owner, name])}`;

/** Drafts outlive a reload and an expired session, and go with the tab or at sign-out. */
export const drafts = {
  get: (name) => JSON.parse(sessionStorage.getItem(key(name))),
  set: (name, value) => sessionStorage.setItem(key(name), JSON.stringify(value)),
  drop: (name) => sessionStorage.removeItem(key(name)),
  clear: () => sessionStorage.clear(),
};

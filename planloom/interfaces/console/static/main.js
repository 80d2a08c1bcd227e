// Starts the console: signs in, then draws the shell and its pages.

import { button } from "./components/controls.js";
import { clearToasts, empty, skeleton } from "./components/notices.js";
import { shell } from "./components/shell.js";
import { api } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { go, refresh, startRouter, stopRouter } from "./lib/router.js";
import { drafts, server } from "./lib/session.js";
import { artifactPage } from "./pages/artifact.js";
import { artifactsPage } from "./pages/artifacts.js";
import { askPage } from "./pages/ask.js";
import { callPage } from "./pages/call.js";
import { catalogPage } from "./pages/catalog.js";
import { diffPage } from "./pages/diff.js";
import { editorPage } from "./pages/editor.js";
import { jobPage } from "./pages/job.js";
import { notesPage } from "./pages/notes.js";
import { planPage } from "./pages/plan.js";
import { plansPage } from "./pages/plans.js";
import { approvedPage } from "./pages/request.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulePage, schedulesPage } from "./pages/schedules.js";
import { signInPage } from "./pages/sign-in.js";
import { threadPage } from "./pages/thread.js";
import { threadsPage } from "./pages/threads.js";

const routes = {
  "/": (visit) => (server.saved_plans_only ? go("#/plans", { replace: true }) : askPage(visit)),
  "/threads": threadsPage,
  "/threads/:id": threadPage,
  "/jobs/:id": jobPage,
  "/runs": runsPage,
  "/runs/:id": runPage,
  "/runs/:id/calls/:call": callPage,
  "/runs/:id/diff/:other": diffPage,
  "/approved/:id": approvedPage,
  "/editor": editorPage,
  "/plans": plansPage,
  "/plans/:name": planPage,
  "/schedules": schedulesPage,
  "/schedules/:id": schedulePage,
  "/artifacts": artifactsPage,
  "/artifacts/:identifier": artifactPage,
  "/catalog": catalogPage,
  "/notes": notesPage,
};

const app = document.getElementById("app");
let session = null;

const trouble = (title, text, action) =>
  h(".page", h("h1.unseen", "A problem"), h(".card", empty("alert", title, text, action)));
const notFound = (text) => trouble("Not found", text, button("Go to the start", "#/"));

function failed(error, signal) {
  if (error.status === 0) addEventListener("planloom:online", refresh, { signal });
  if (error.status === 404) return notFound(error.message);
  if (error.status === undefined) reportError(error);
  return trouble("This page can't be shown", error.message, button("Try again", refresh));
}

function leave() {
  session?.abort();
  session = null;
  stopRouter();
  clearToasts();
}

function askForKey(reason) {
  leave();
  document.title = "Sign in · Planloom";
  fill(app, signInPage(reason, enter)).querySelector("input").focus();
}

async function signOut() {
  // First, since the session may end although no reply comes.
  drafts.clear();
  await api.delete("/session");
  askForKey();
}

async function enter(key) {
  if (key) await api.post("/session", { key });
  Object.assign(server, await api.get("/status"));
  leave();
  session = new AbortController();
  const { element, outlet, onShown } = shell(signOut, session.signal);
  fill(app, element);
  const missing = () => notFound("The console has no page at this address.");
  await startRouter({ outlet, routes, onShown, failed, missing, loading: () => h(".page", skeleton()) });
}

const linkedKey = () => /^#key=(.+)/.exec(location.hash)?.[1];

async function start() {
  const key = linkedKey();
  // First of all, so that the key is left in neither the address nor the tab's history.
  if (key) history.replaceState(null, "", `${location.pathname}#/`);
  try {
    await enter(key && decodeURIComponent(key));
  } catch (error) {
    if (key || error.status === 401) askForKey(key && `That link did not sign you in. ${error.message}`);
    else {
      const title = error.status === 403 ? "You can't sign in" : "Planloom can't be reached";
      fill(app, h("main", trouble(title, error.message, button("Try again", start))));
    }
  }
}

function sessionEnded() {
  const advice = "Sign in to continue where you were.";
  if (!server.single_sign_on) return askForKey(`Your session has ended. ${advice}`);
  leave();
  // Only a whole page can follow the proxy to where people sign in.
  const again = button("Sign in", () => location.reload(), { kind: "primary" });
  fill(app, h("main", trouble("Your session has ended", advice, again)));
}

addEventListener("hashchange", () => linkedKey() && start());
addEventListener("planloom:signed-out", () => session && sessionEnded());
start();

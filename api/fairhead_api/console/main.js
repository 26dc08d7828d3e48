// Chooses the page from the address, and signs in first where keys exist.

import { get, request } from "./api.js";
import { comparisonPage } from "./comparison.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { attempt, field, fill, h, problem } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { newJobPage } from "./new_job.js";

const PAGES = [
  [/^(?:jobs)?$/, jobsPage],
  [/^jobs\/(\w+)$/, jobPage],
  [/^compare\/(\w+)\/(\w+)$/, comparisonPage],
  [/^datasets$/, datasetsPage],
  [/^datasets\/(\w+)$/, datasetPage],
  [/^datasets\/(\w+)\/new$/, newJobPage],
];
const SIGNED_IN = "fairhead.signedIn";

const main = document.querySelector("main");
const account = document.querySelector("#account");
let visit = new AbortController();
let session = null;

function show(...children) {
  fill(main, children);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · Fairhead`;
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

async function openSession() {
  const terms = await get("/console/start");
  if (terms.needs_key && !localStorage.getItem(SIGNED_IN)) return null;
  const project = await get("/v1/project");
  const name = project.name + (project.read_only ? " (read-only)" : "");
  fill(account, terms.needs_key && [name, h("button", { onclick: attempt(account, signOut) }, "Sign out")]);
  return { terms, mayWrite: !project.read_only };
}

async function signOut() {
  await request("DELETE", "/v1/sign-in");
  askForKey();
}

function askForKey() {
  visit.abort();
  session = null;
  localStorage.removeItem(SIGNED_IN);
  fill(account);
  if (main.querySelector("#sign-in")) return;
  const outcome = h("div");
  const key = h("input", { type: "password", required: true, autofocus: true, pattern: " *[!-~]+ *" });
  const onsubmit = attempt(outcome, async () => {
    await request("POST", "/v1/sign-in", { headers: { Authorization: `Bearer ${key.value.trim()}` } });
    localStorage.setItem(SIGNED_IN, "yes");
    await route();
  });
  const help = "The service's operator makes one with the command “fairhead keys create”.";
  const button = h("button", { class: "primary" }, "Sign in");
  show(h("h1", {}, "Sign in"), h("form", { id: "sign-in", onsubmit }, field("API key", key, help), button), outcome);
}

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [pattern, page] = PAGES.find(([each]) => each.test(path)) ?? [];
  try {
    session ??= await openSession();
    if (!session) return askForKey();
    if (!page) return show(h("h1", {}, "No such page"), h("a", { href: "#/jobs" }, "Go to the jobs"));
    const showIfCurrent = (...children) => signal.aborted || show(...children);
    const context = { ...session, signal, show: showIfCurrent, query: new URLSearchParams(query) };
    await page(context, ...pattern.exec(path).slice(1));
  } catch (error) {
    if (signal.aborted) return;
    show(h("h1", {}, "This page cannot be shown"), problem(error), h("button", { onclick: route }, "Try again"));
  }
}

addEventListener("hashchange", route);
addEventListener("unauthorized", askForKey);
route();

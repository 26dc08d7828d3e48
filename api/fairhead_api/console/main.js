// Chooses the page from the address, and signs in first where keys exist.

import { comparisonPage } from "./comparison.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { fill, h, problem } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { modelPage } from "./model.js";
import { modelsPage } from "./models.js";
import { newJobPage } from "./new_job.js";
import { currentSession, signInPage } from "./session.js";

const PAGES = [
  [/^(?:jobs)?$/, jobsPage],
  [/^jobs\/(\w+)$/, jobPage],
  [/^compare\/(\w+)\/(\w+)$/, comparisonPage],
  [/^datasets$/, datasetsPage],
  [/^datasets\/(\w+)$/, datasetPage],
  [/^datasets\/(\w+)\/new$/, newJobPage],
  [/^models$/, modelsPage],
  [/^models\/(\w+)$/, modelPage],
];

const main = document.querySelector("main");
let visit = new AbortController();

function show(...children) {
  fill(main, children);
  document.title = `${main.querySelector("h1").textContent} · Fairhead`;
  const { top = 0, link } = history.state ?? {};
  const left = [...main.querySelectorAll("a")].find(({ href }) => href === link);
  (main.querySelector("[autofocus]") ?? left ?? main).focus({ preventScroll: true });
  scrollTo(0, top);
}

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [pattern, page] = PAGES.find(([each]) => each.test(path)) ?? [];
  const showIfCurrent = (...children) => signal.aborted || show(...children);
  // The page that is being left must not take clicks that are meant for the next.
  fill(main, h("p", { class: "loading" }, "Loading…"));
  try {
    const session = await currentSession(signal);
    if (!session) return showIfCurrent(signInPage());
    if (!page) return showIfCurrent(h("h1", {}, "No such page"), h("a", { href: "#/jobs" }, "Go to the jobs"));
    await page({ ...session, signal, show: showIfCurrent, query: new URLSearchParams(query) }, ...pattern.exec(path).slice(1));
  } catch (error) {
    showIfCurrent(h("h1", {}, "This page cannot be shown"), problem(error), h("button", { onclick: route }, "Try again"));
  }
}

// A page is filled too late for the browser to find the place again, so Back does it from here.
history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => history.replaceState({ top: scrollY, link: target.closest("a")?.href }, ""), true);
addEventListener("hashchange", route);
addEventListener("sessionchange", route);
route();

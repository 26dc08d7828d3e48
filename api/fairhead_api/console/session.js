// Signing in and out. The key is traded for a cookie, which all tabs share.

import { expectProject, get, request } from "./api.js";
import { attempt, fill, h, warning } from "./dom.js";
import { field, form } from "./forms.js";

const SIGNED_IN = "fairhead.signedIn";
const account = document.querySelector("#account");
const notice = document.querySelector("#notice");
let session = null;
let shownProject = null;

/** Null if the user must sign in first. */
export async function currentSession(signal) {
  fill(notice);
  if (session) return session;
  const terms = await get("/console/start", signal);
  if (terms.needs_key && !localStorage.getItem(SIGNED_IN)) return null;
  const project = await get("/v1/project", signal);
  if (terms.needs_key) {
    expectProject(project.name);
    // Other tabs hear of it when this value changes.
    localStorage.setItem(SIGNED_IN, project.name);
    const name = project.name + (project.read_only ? " (read-only)" : "");
    fill(account, name, h("button", { onclick: attempt(notice, signOut) }, "Sign out"));
    if (shownProject && shownProject !== project.name) {
      fill(notice, warning(`Another tab has signed in to “${project.name}”, so this one shows that project too, and no longer “${shownProject}”.`));
    }
    shownProject = project.name;
  }
  return (session = { terms, mayWrite: !project.read_only, project: project.name });
}

async function signOut() {
  await request("DELETE", "/v1/sign-in").catch((error) => {
    if (error.status !== 401) throw new Error(`You are still signed in. ${error.message}`);
  });
  sessionStorage.clear();
  localStorage.removeItem(SIGNED_IN);
  shownProject = null;
  forget();
}

function forget() {
  session = null;
  expectProject(null);
  fill(account);
  dispatchEvent(new Event("sessionchange"));
}

export function signInPage() {
  const key = h("input", { type: "password", required: true, autofocus: true, pattern: " *[!-~]+ *" });
  const help = "The service's operator makes one with the command “fairhead keys create”.";
  async function signIn() {
    await request("POST", "/v1/sign-in", { headers: { Authorization: `Bearer ${key.value.trim()}` } });
    localStorage.setItem(SIGNED_IN, "yes");
    shownProject = null;
    forget();
  }
  return [
    h("h1", {}, "Sign in"),
    shownProject && warning("Your sign-in has ended. Sign in again, and then repeat what you were doing."),
    form({ id: "sign-in" }, signIn, field("API key", key, help), h("button", { class: "primary" }, "Sign in")),
  ];
}

addEventListener("unauthorized", () => {
  if (document.querySelector("#sign-in")) return;
  localStorage.removeItem(SIGNED_IN);
  forget();
});
addEventListener("projectchange", forget);
addEventListener("storage", ({ key, newValue }) => key === SIGNED_IN && newValue !== session?.project && forget());

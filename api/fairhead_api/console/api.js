// Requests to the service.

import { checkConnection, watched } from "./connection.js";
import { pause, Problem } from "./dom.js";

const LONGEST_READ_SECONDS = 60;
// The first header is what lets a request with the cookie change things.
const headers = { "X-Requested-With": "fairhead" };
const keys = new Map();

/** All tabs share one cookie. With this, the service refuses a tab that shows another project. */
export function expectProject(name) {
  if (name) headers["X-Fairhead-Project"] = name;
  else delete headers["X-Fairhead-Project"];
}

function unreachable() {
  checkConnection();
  return new Problem({ detail: "The service does not answer.", hint: "Check that it is running.", isOutage: true });
}

function refusal(status, text) {
  let body = { detail: `The service answered ${status}.` };
  try {
    body = { ...body, ...JSON.parse(text) };
  } catch {
    // A proxy's own page.
  }
  const isOutage = [502, 503, 504].includes(status);
  if (isOutage) checkConnection();
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  if (body.code === "project_changed") dispatchEvent(new Event("projectchange"));
  return new Problem({ ...body, status, isOutage });
}

/** Gives what `read` makes of a successful response. */
async function exchange(path, options, read) {
  try {
    const response = await watched(fetch(path, { ...options, headers: { ...headers, ...options.headers } }));
    if (response.ok) return await watched(read(response));
    throw refusal(response.status, await response.text());
  } catch (error) {
    throw error instanceof Problem || error.name === "AbortError" ? error : unreachable();
  }
}

export function request(method, path, { json, ...options } = {}) {
  const content = json && { body: JSON.stringify(json), headers: { "Content-Type": "application/json", ...options.headers } };
  return exchange(path, { method, ...options, ...content }, async (response) => (response.status === 204 ? null : response.json()));
}

/** Reading changes nothing, so it is simply tried again until an outage is over. */
export async function get(path, signal, read = (response) => response.json()) {
  for (;;) {
    try {
      return await exchange(path, { signal: AbortSignal.any([signal, AbortSignal.timeout(1000 * LONGEST_READ_SECONDS)]) }, read);
    } catch (error) {
      if (!error.isOutage && error.status !== 429) throw error;
      await pause(2, signal);
    }
  }
}

/** Null for a record that has been erased. */
export const getIfKept = (path, signal) => get(path, signal).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export function withQuery(path, fields) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

/** A browser shows nothing when a link's download is refused, so this asks for the file first. */
export const prepareDownload = (path) => exchange(path, {}, (response) => response.body.cancel());

/** Posts a form with a file. `fetch` cannot tell how much it has sent. */
export async function upload(path, form, onProgress) {
  const sending = new XMLHttpRequest();
  await watched(new Promise((resolve, reject) => {
    sending.open("POST", path);
    for (const header of Object.entries(headers)) sending.setRequestHeader(...header);
    sending.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    sending.onload = resolve;
    sending.onerror = () => reject(unreachable());
    sending.send(form);
  }));
  if (sending.status >= 300) throw refusal(sending.status, sending.responseText);
  return JSON.parse(sending.responseText);
}

/** A spec keeps its key until its job is known, so that a second try after a lost answer makes no second job. */
export async function startJob(spec) {
  const text = JSON.stringify(spec);
  if (!keys.has(text)) keys.set(text, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  const job = await request("POST", "/v1/jobs", { json: spec, headers: { "Idempotency-Key": keys.get(text) } });
  keys.delete(text);
  location.hash = `#/jobs/${job.id}`;
}

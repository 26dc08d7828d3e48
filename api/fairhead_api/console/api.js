// Requests to the service. The header is what lets a request with the cookie change things.

const HEADERS = { "X-Requested-With": "fairhead" };
const UNREACHABLE = { detail: "The service does not answer.", hint: "Check that it is running." };

class Problem extends Error {
  constructor({ detail, hint, status }) {
    super(detail);
    Object.assign(this, { hint, status });
  }
}

function outcome(status, text) {
  let body = null;
  try {
    body = JSON.parse(text);
  } catch {
    // An empty answer, or a proxy's own page.
  }
  if (status >= 200 && status < 300) return body;
  if (status === 401) dispatchEvent(new Event("unauthorized"));
  throw new Problem(body?.detail ? body : { detail: `The service answered ${status}.`, status });
}

export async function request(method, path, { json, headers, signal } = {}) {
  const body = json && JSON.stringify(json);
  const all = { ...HEADERS, ...(json && { "Content-Type": "application/json" }), ...headers };
  const response = await fetch(path, { method, headers: all, body, signal }).catch((error) => {
    throw error.name === "AbortError" ? error : new Problem(UNREACHABLE);
  });
  return outcome(response.status, await response.text());
}

export const get = (path, signal) => request("GET", path, { signal });

export function withQuery(path, fields) {
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return query.size ? `${path}?${query}` : path;
}

/** `fetch` cannot tell how much it has sent. */
export async function upload(file, options, onProgress) {
  const exchange = new XMLHttpRequest();
  await new Promise((resolve, reject) => {
    exchange.open("POST", withQuery("/v1/datasets", { filename: file.name, ...options }));
    for (const header of Object.entries(HEADERS)) exchange.setRequestHeader(...header);
    exchange.setRequestHeader("Content-Type", "application/octet-stream");
    exchange.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    exchange.onload = resolve;
    exchange.onerror = () => reject(new Problem(UNREACHABLE));
    exchange.send(file);
  });
  return outcome(exchange.status, exchange.responseText);
}

export async function startJob(spec) {
  location.hash = `#/jobs/${(await request("POST", "/v1/jobs", { json: spec })).id}`;
}

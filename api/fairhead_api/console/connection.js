// Tells the user while the service is down or hangs, and the pages when it is back.

import { fill, h, pause } from "./dom.js";

const SLOW_SECONDS = 4;
const PROBE_SECONDS = 5;
const banner = document.querySelector("#connection");
let isChecking = false;

/** A slow answer may be honest work, such as an export. Only a probe can tell it from a hang. */
export async function watched(exchange) {
  const timer = setInterval(checkConnection, 1000 * SLOW_SECONDS);
  try {
    return await exchange;
  } finally {
    clearInterval(timer);
  }
}

export async function checkConnection() {
  if (isChecking) return;
  isChecking = true;
  let wasDown = false;
  while (!(await isReady())) {
    if (!wasDown) fill(banner, h("p", { class: "problem" }, "The service is not answering. Jobs are not lost, and this page keeps trying."));
    wasDown = true;
    await pause(1);
  }
  isChecking = false;
  fill(banner);
  if (!wasDown) return;
  for (const message of document.querySelectorAll(".outage")) fill(message, "That did not go through. The service is back, so try again.");
}

function isReady() {
  return fetch("/readyz", { signal: AbortSignal.timeout(1000 * PROBE_SECONDS) }).then(({ ok }) => ok, () => false);
}

import { get, getIfKept, request } from "./api.js";
import { lossCurve } from "./charts.js";
import { attempt, fill, h, problem, warning, warnings } from "./dom.js";
import { downloads, modelFiles } from "./downloads.js";
import { budgetForm, frontierForm } from "./variants.js";
import { approach, badge, datasetName, demand, duration, moment, task } from "./words.js";

const STAGES = {
  prepare: "Preparing the rows",
  pretrain: "Training the model",
  embed: "Computing features",
  fit: "Making it fairer",
  evaluate: "Evaluating",
};

export async function jobPage(context, id) {
  const { show, signal, terms } = context;
  let job = await get(`/v1/jobs/${id}`, signal);
  const { spec } = job;
  const dataset = await getIfKept(`/v1/datasets/${spec.dataset}`, signal);
  const status = h("span", { role: "status" }, badge(job.status));
  const [took, body] = [h("span"), h("div")];
  const about = [job.name && task(spec), approach(spec), demand(spec, terms), moment(job.created_at)].filter(Boolean).join(" · ");
  show(
    h("div", { class: "not-printed" },
      h("h1", {}, job.name ?? task(spec)),
      h("p", {}, status, ` ${about}`, took, dataset && [" · ", h("a", { href: `#/datasets/${dataset.id}` }, datasetName(dataset))], " · ", h("code", {}, id)),
      !dataset && warning("This job's dataset has been erased, and with it the predictions. The job cannot run again."),
    ),
    body,
  );
  if (!job.finished_at) job = await follow(context, job, status, body);
  if (job.started_at) fill(took, ` · took ${duration((new Date(job.finished_at) - new Date(job.started_at)) / 1000)}`);
  if (job.status === "succeeded") await showResults(context, job, Boolean(dataset), body);
  else fill(body, job.error ? problem({ message: job.error.detail, hint: job.error.hint }) : h("p", {}, "The job was cancelled."));
}

async function follow({ signal, mayWrite }, job, status, body) {
  const [stage, curve, refusal] = [h("p"), h("div"), h("div")];
  const bar = h("progress", { "aria-label": "Progress" });
  const cancel = attempt(refusal, () => request("POST", `${job.links.self}/cancel`));
  fill(body, stage, bar, curve, mayWrite && h("p", {}, h("button", { onclick: cancel }, "Cancel the job")), refusal, warnings(job.warnings));
  const events = [];
  while (!job.finished_at) {
    const left = job.progress.seconds_left >= 2 ? `, about ${duration(job.progress.seconds_left)} more` : "";
    const doing = job.status === "queued" ? "Waiting for a worker" : (STAGES[job.progress.stage] ?? "Starting") + left;
    fill(stage, job.cancel_requested ? "Cancelling" : (job.waiting?.message ?? doing));
    bar.value = job.progress.fraction;
    events.push(...(await get(`${job.links.events}?after=${events.at(-1)?.id ?? 0}`, signal)).data);
    fill(curve, lossCurve(events));
    job = await get(`${job.links.self}?wait=0.5`, signal);
    if (status.textContent !== job.status) fill(status, badge(job.status));
  }
  return job;
}

async function showResults({ signal, terms, mayWrite }, job, hasDataset, body) {
  const { id, links } = job;
  const [model, report] = await Promise.all([links.model && getIfKept(links.model, signal), get(links.report, signal)]);
  const files = [
    ["Report", links.report_html, `${id}.html`],
    ["Report as JSON", links.report, `${id}.json`],
    ["Selection table", links.report_csv],
    ["Predictions", links.predictions],
  ];
  const isTrained = job.spec.kind === "finetune";
  const place = h("div", { id: "report" });
  fill(body,
    h("div", { class: "card not-printed" },
      downloads("Results", files),
      model ? downloads(h("a", { href: `#/models/${model.id}` }, "The model"), modelFiles(model)) : isTrained && h("p", {}, "Its model has been erased."),
      mayWrite && hasDataset && [Boolean(links.report_csv) && budgetForm(job, terms), isTrained && frontierForm(job, report, terms)],
    ),
    links.report_html ? place : warnings(report.warnings),
  );
  if (!links.report_html) return;
  fill(place, h("p", { class: "loading" }, "Drawing the report…"));
  embed(place, await get(links.report_html, signal, (response) => response.text()));
  place.before(h("p", { class: "not-printed to-the-right" }, h("button", { onclick: () => print() }, "Print the report")));
}

/** In a shadow root the report keeps its own style, and breaks into pages, which a frame does not. */
function embed(place, page) {
  const [whole, rules] = /<style>(.*?)<\/style>/s.exec(page);
  const [root, style] = [place.attachShadow({ mode: "open" }), new CSSStyleSheet()];
  style.replaceSync(rules);
  root.adoptedStyleSheets = [style];
  root.append(new DOMParser().parseFromString(page.replace(whole, ""), "text/html").body);
  fill(place);
}
